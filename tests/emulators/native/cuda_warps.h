// Warps and wavefronts. A source that is out of range is treated as the vendor treats it.
#pragma once

#define EMULATOR_INLINE __attribute__((always_inline)) inline

namespace emulator {

template <typename T>
EMULATOR_INLINE T shuffle(unsigned long mask, T value, unsigned source)
{
    unsigned long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    bits = emulator_shuffle(mask, bits, source);
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

inline unsigned within_warp(unsigned source)
{
    return source < emulator_lanes ? source : emulator_lane;
}

}  // namespace emulator

#ifdef __CUDACC_RTC__

// The instruction reads only the low five bits of its operand.
#define EMULATOR_SHUFFLE(T, name, source) \
    EMULATOR_INLINE T name##_sync(unsigned mask, T value, int operand) \
    { \
        operand &= 31; \
        return emulator::shuffle(mask, value, emulator::within_warp(source)); \
    }
#define EMULATOR_SHUFFLES(T) \
    EMULATOR_SHUFFLE(T, __shfl, operand) \
    EMULATOR_SHUFFLE(T, __shfl_up, emulator_lane - operand) \
    EMULATOR_SHUFFLE(T, __shfl_down, emulator_lane + operand) \
    EMULATOR_SHUFFLE(T, __shfl_xor, emulator_lane ^ operand)
EMULATOR_SHUFFLES(emulator::bf16::__nv_bfloat16)

EMULATOR_INLINE void __syncwarp(unsigned mask = ~0u) { emulator_subgroup_barrier(mask); }
EMULATOR_INLINE unsigned __ballot_sync(unsigned mask, int p) { return emulator_ballot(mask, p); }

#if __CUDA_ARCH__ >= 800
#define EMULATOR_REDUCE(T, name, combined) \
    EMULATOR_INLINE T __reduce_##name##_sync(unsigned mask, T value) \
    { \
        const unsigned present = emulator_ballot(mask, true); \
        T a = emulator::shuffle(mask, value, __builtin_ctz(present)); \
        for (unsigned rest = present; rest &= rest - 1;) { \
            const T b = emulator::shuffle(mask, value, __builtin_ctz(rest)); \
            a = combined; \
        } \
        return a; \
    }
EMULATOR_REDUCE(int, add, a + b)
EMULATOR_REDUCE(int, min, min(a, b))
EMULATOR_REDUCE(int, max, max(a, b))
EMULATOR_REDUCE(unsigned, add, a + b)
EMULATOR_REDUCE(unsigned, min, min(a, b))
EMULATOR_REDUCE(unsigned, max, max(a, b))
EMULATOR_REDUCE(unsigned, and, a & b)
EMULATOR_REDUCE(unsigned, or, a | b)
EMULATOR_REDUCE(unsigned, xor, a ^ b)
#endif

#else

// Each tests only the end of the wavefront that it moves towards, and wraps around the other.
#define EMULATOR_SHUFFLE(T, name, formula, stays) \
    EMULATOR_INLINE T name(T value, int operand) \
    { \
        const int source = formula; \
        const unsigned lane = stays ? emulator_lane : source & (warpSize - 1); \
        return emulator::shuffle(EMULATOR_ALL_LANES, value, lane); \
    }
#define EMULATOR_SHUFFLES(T) \
    EMULATOR_SHUFFLE(T, __shfl, operand, false) \
    EMULATOR_SHUFFLE(T, __shfl_up, emulator_lane - operand, source < 0) \
    EMULATOR_SHUFFLE(T, __shfl_down, emulator_lane + operand, source >= warpSize) \
    EMULATOR_SHUFFLE(T, __shfl_xor, emulator_lane ^ operand, source >= warpSize)

EMULATOR_INLINE unsigned long long __ballot(int p)
{
    return emulator_ballot(EMULATOR_ALL_LANES, p);
}
inline unsigned __lane_id() { return emulator_lane; }
#define __builtin_amdgcn_wave_barrier() emulator_subgroup_barrier(EMULATOR_ALL_LANES)
#define __builtin_amdgcn_fence(order, scope) __atomic_thread_fence(order)

#endif

EMULATOR_SHUFFLES(int)
EMULATOR_SHUFFLES(unsigned)
EMULATOR_SHUFFLES(long long)
EMULATOR_SHUFFLES(unsigned long long)
EMULATOR_SHUFFLES(float)
EMULATOR_SHUFFLES(double)
EMULATOR_SHUFFLES(emulator::fp16::__half)
