// Bodies for what the stand-in `metal_stdlib` declares. Compiled as C++ for OpenCL, where a
// `threadgroup` array in a kernel becomes a static one.
#pragma once
#include <metal_stdlib>

#include "engine.h"

// What clang calls to make a bfloat, which it reads from the low half of the result.
extern "C" float __truncsfbf2(float value)
{
    const uint bits = as_type<uint>(value);
    if (bits % 0x10000 == 0) return as_type<float>(bits >> 16);  // a copy, which keeps a NaN's bits
    return as_type<float>(value != value ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16) % 2) >> 16);
}

// Each signed `%` becomes a call of one of these, since Metal defines none of a negative number.
// The nonsense is positive in every type, so that a loop such as Euclid's still ends.
#define EMULATOR_REMAINDER(T, bits) \
    extern "C" T emulator_srem_i##bits(T a, T b) \
    { \
        return a < 0 || b < 0 ? 0x7777 : (ulong)a % (ulong)b; \
    }
EMULATOR_REMAINDER(int, 32)
EMULATOR_REMAINDER(long, 64)

namespace metal {

#define EMULATOR_UNARY(name) \
    inline float name(float x) { return __builtin_##name##f(x); }
#define EMULATOR_BINARY(name) \
    inline float name(float x, float y) { return __builtin_##name##f(x, y); }
#define EMULATOR_ITEMWISE(V, length, name) \
    inline V name(V v) \
    { \
        for (int k = 0; k < length; ++k) v[k] = name(v[k]); \
        return v; \
    }
#define EMULATOR_OF_VECTORS(V, length) \
    EMULATOR_ITEMWISE(V, length, ceil) EMULATOR_ITEMWISE(V, length, fabs) \
    EMULATOR_ITEMWISE(V, length, floor) EMULATOR_ITEMWISE(V, length, rint) \
    EMULATOR_ITEMWISE(V, length, sqrt) EMULATOR_ITEMWISE(V, length, trunc)
#define EMULATOR_MATH \
    EMULATOR_UNARY(atan) EMULATOR_UNARY(ceil) EMULATOR_UNARY(cos) EMULATOR_UNARY(exp) \
    EMULATOR_UNARY(exp2) EMULATOR_UNARY(fabs) EMULATOR_UNARY(floor) EMULATOR_UNARY(rint) \
    EMULATOR_UNARY(round) EMULATOR_UNARY(sin) EMULATOR_UNARY(sqrt) EMULATOR_UNARY(tan) \
    EMULATOR_UNARY(trunc) EMULATOR_BINARY(copysign) EMULATOR_BINARY(fmax) EMULATOR_BINARY(fmin) \
    EMULATOR_BINARY(nextafter) \
    EMULATOR_OF_VECTORS(float2, 2) EMULATOR_OF_VECTORS(float3, 3) EMULATOR_OF_VECTORS(float4, 4) \
    inline float rsqrt(float x) { return 1 / __builtin_sqrtf(x); } \
    inline float abs(float x) { return __builtin_fabsf(x); } \
    inline float min(float x, float y) { return __builtin_fminf(x, y); } \
    inline float max(float x, float y) { return __builtin_fmaxf(x, y); } \
    inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); } \
    inline float ldexp(float x, int exponent) { return __builtin_ldexpf(x, exponent); }
inline float dot(float2 a, float2 b) { return a.x * b.x + a.y * b.y; }
inline float dot(float3 a, float3 b) { return dot(a.xy, b.xy) + a.z * b.z; }
inline float dot(float4 a, float4 b) { return dot(a.xyz, b.xyz) + a.w * b.w; }
inline float3 cross(float3 a, float3 b) { return a.yzx * b.zxy - a.zxy * b.yzx; }
namespace precise {
EMULATOR_MATH
EMULATOR_UNARY(acos) EMULATOR_UNARY(acosh) EMULATOR_UNARY(asin) EMULATOR_UNARY(asinh)
EMULATOR_UNARY(atanh) EMULATOR_UNARY(cosh) EMULATOR_UNARY(log) EMULATOR_UNARY(log2)
EMULATOR_UNARY(log10) EMULATOR_UNARY(sinh) EMULATOR_UNARY(tanh)
EMULATOR_BINARY(atan2) EMULATOR_BINARY(fmod) EMULATOR_BINARY(pow)
}

// The fast variants, by the specification's formulas and with nonsense where it defines no result.
// A function that is not qualified is always the fast one here, as it is by default.
#define EMULATOR_UNDEFINED 12345.0f
#define EMULATOR_DEFINED_IF(name, condition) \
    inline float name(float x) { return condition ? precise::name(x) : EMULATOR_UNDEFINED; }
#define EMULATOR_FAST_MATH \
    EMULATOR_MATH \
    EMULATOR_DEFINED_IF(acos, fabs(x) <= 1) EMULATOR_DEFINED_IF(asin, fabs(x) <= 1) \
    EMULATOR_DEFINED_IF(log, x > 0) EMULATOR_DEFINED_IF(log2, x > 0) \
    EMULATOR_DEFINED_IF(log10, x > 0) \
    inline float acosh(float x) { return log(x + sqrt(x * x - 1)); } \
    inline float asinh(float x) { return log(x + sqrt(x * x + 1)); } \
    inline float atanh(float x) { return 0.5f * log((1 + x) / (1 - x)); } \
    inline float cosh(float x) { return 0.5f * (exp(x) + exp(-x)); } \
    inline float sinh(float x) { return 0.5f * (exp(x) - exp(-x)); } \
    inline float tanh(float x) { return (exp(2 * x) - 1) / (exp(2 * x) + 1); } \
    inline float pow(float x, float y) { return exp2(y * log2(x)); } \
    inline float fmod(float, float) { return EMULATOR_UNDEFINED; } \
    inline float atan2(float y, float x) \
    { \
        return x == 0 || y == 0 ? EMULATOR_UNDEFINED : precise::atan2(y, x); \
    }
EMULATOR_FAST_MATH
namespace fast { EMULATOR_FAST_MATH }

inline bool isnan(float x) { return __builtin_isnan(x); }
inline bool isinf(float x) { return __builtin_isinf(x); }
inline bool isfinite(float x) { return __builtin_isfinite(x); }
inline bool signbit(float x) { return as_type<int>(x) < 0; }

#define EMULATOR_INTEGER(T) \
    inline T abs(T x) { return x < 0 ? -x : x; } \
    inline T min(T a, T b) { return a < b ? a : b; } \
    inline T max(T a, T b) { return a > b ? a : b; } \
    inline T popcount(T x) { return __builtin_popcountg((__make_unsigned(T))x); } \
    inline T clz(T x) { return __builtin_clzg((__make_unsigned(T))x, (int)sizeof(T) * 8); }
STAND_IN_INTEGERS(EMULATOR_INTEGER)

inline mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(int(a) | int(b)); }
__attribute__((always_inline)) inline void threadgroup_barrier(mem_flags) { emulator_barrier(); }

#define EMULATOR_INLINED __attribute__((always_inline)) inline
EMULATOR_INLINED void simdgroup_barrier(mem_flags) { emulator_subgroup_barrier(EMULATOR_ALL_LANES); }
inline void atomic_thread_fence(mem_flags, memory_order, thread_scope) {}

template <typename T>
EMULATOR_INLINED T emulator_from(T value, long source)
{
    union { ulong bits; T value; } both = {0};
    both.value = value;
    both.bits = emulator_shuffle(EMULATOR_ALL_LANES, both.bits, source);
    return both.value;
}

EMULATOR_INLINED simd_vote simd_ballot(bool predicate)
{
    const ulong undefined = ~1UL << (emulator_lanes - 1);
    return simd_vote(emulator_ballot(EMULATOR_ALL_LANES, predicate) | undefined);
}

// Combines the values of the lanes up to `last`.
#define EMULATOR_FOLD(T, name, last, result) \
    EMULATOR_INLINED T simd_##name(T value) \
    { \
        const uint lanes = __builtin_popcountl(emulator_ballot(EMULATOR_ALL_LANES, true)); \
        T a = emulator_from(value, 0); \
        for (uint lane = 1; lane < lanes; ++lane) { \
            const T b = emulator_from(value, lane); \
            a = lane <= last ? T(result) : a; \
        } \
        return a; \
    }
#define EMULATOR_SHUFFLE(T) \
    EMULATOR_INLINED T simd_shuffle(T value, ushort lane) { return emulator_from(value, lane); } \
    EMULATOR_INLINED T simd_shuffle_xor(T v, ushort mask) { return simd_shuffle(v, emulator_lane ^ mask); } \
    EMULATOR_INLINED T simd_shuffle_up(T v, ushort delta) \
    { \
        return simd_shuffle(v, emulator_lane - (delta <= emulator_lane ? delta : 0)); \
    } \
    EMULATOR_INLINED T simd_shuffle_down(T v, ushort delta) \
    { \
        return simd_shuffle(v, emulator_lane + (emulator_lane + delta < emulator_lanes ? delta : 0)); \
    }
#define EMULATOR_SIMD(T) \
    EMULATOR_SHUFFLE(T) \
    EMULATOR_FOLD(T, sum, lanes, a + b) \
    EMULATOR_FOLD(T, product, lanes, a * b) \
    EMULATOR_FOLD(T, prefix_inclusive_sum, emulator_lane, a + b) \
    EMULATOR_FOLD(T, prefix_inclusive_product, emulator_lane, a * b)
#define EMULATOR_SIMD_INTEGER(T) \
    EMULATOR_SIMD(T) \
    EMULATOR_FOLD(T, min, lanes, min(a, b)) \
    EMULATOR_FOLD(T, max, lanes, max(a, b)) \
    EMULATOR_FOLD(T, and, lanes, a & b) \
    EMULATOR_FOLD(T, or, lanes, a | b) \
    EMULATOR_FOLD(T, xor, lanes, a ^ b)
STAND_IN_NARROW_INTEGERS(EMULATOR_SIMD_INTEGER)
STAND_IN_FLOATS(EMULATOR_SIMD)
EMULATOR_SHUFFLE(uint2)

static __global uint emulator_exchanges;

#define EMULATOR_UPDATE(space, T, name, result) \
    inline T atomic_##name##_explicit(volatile space atomic<T>* object, T value, memory_order) \
    { \
        const T old = *(volatile space T*)object; \
        *(volatile space T*)object = result; \
        return old; \
    }
// A weak compare-and-exchange may fail for no reason, and every third one here does.
#define EMULATOR_ATOMIC(space, T) \
    EMULATOR_UPDATE(space, T, exchange, value) \
    EMULATOR_UPDATE(space, T, fetch_add, old + value) \
    EMULATOR_UPDATE(space, T, fetch_sub, old - value) \
    inline T atomic_load_explicit(const volatile space atomic<T>* object, memory_order) \
    { \
        return *(const volatile space T*)object; \
    } \
    inline void atomic_store_explicit(volatile space atomic<T>* object, T value, memory_order) \
    { \
        *(volatile space T*)object = value; \
    } \
    inline bool atomic_compare_exchange_weak_explicit(volatile space atomic<T>* object, \
        thread T* expected, T value, memory_order order, memory_order) \
    { \
        emulator_contend(); \
        const T found = atomic_load_explicit(object, order); \
        if (as_type<uint>(found) != as_type<uint>(*expected) || ++emulator_exchanges % 3 == 0) { \
            *expected = found; \
            return false; \
        } \
        atomic_store_explicit(object, value, order); \
        return true; \
    }
#define EMULATOR_INTEGER_ATOMIC(space, T) \
    EMULATOR_ATOMIC(space, T) \
    EMULATOR_UPDATE(space, T, fetch_min, min(old, value)) \
    EMULATOR_UPDATE(space, T, fetch_max, max(old, value)) \
    EMULATOR_UPDATE(space, T, fetch_and, old & value) \
    EMULATOR_UPDATE(space, T, fetch_or, old | value) \
    EMULATOR_UPDATE(space, T, fetch_xor, old ^ value)
EMULATOR_INTEGER_ATOMIC(device, int)
EMULATOR_INTEGER_ATOMIC(device, uint)
EMULATOR_INTEGER_ATOMIC(threadgroup, int)
EMULATOR_INTEGER_ATOMIC(threadgroup, uint)
EMULATOR_ATOMIC(device, float)

#define EMULATOR_EXTREME(name) \
    inline void atomic_##name##_explicit(volatile device atomic_ulong* object, ulong value, memory_order) \
    { \
        *(volatile device ulong*)object = name(*(volatile device ulong*)object, value); \
    }
EMULATOR_EXTREME(min)
EMULATOR_EXTREME(max)

}  // namespace metal

namespace emulator {

// Threadgroup arrays are found by their distance from this.
extern "C" {
__global char emulator_anchor;
__global void* emulator_find_anchor() { return &emulator_anchor; }
}

inline uint3 vector(emulator_dimensions d) { return uint3{d.x, d.y, d.z}; }

// One for each attribute of a kernel's parameter.
inline uint3 get_thread_position_in_threadgroup() { return vector(emulator_local_id); }
inline uint3 get_threadgroup_position_in_grid() { return vector(emulator_group_id); }
inline uint3 get_threads_per_threadgroup() { return vector(emulator_group_size); }
inline uint3 get_threadgroups_per_grid() { return vector(emulator_groups); }
inline uint3 get_threads_per_grid() { return vector(emulator_groups) * vector(emulator_group_size); }
inline uint3 get_threads_per_simdgroup() { return emulator_lanes; }
inline uint3 get_simdgroup_index_in_threadgroup() { return emulator_subgroup; }
inline uint3 get_thread_index_in_simdgroup() { return emulator_lane; }
inline uint3 get_thread_position_in_grid()
{
    return vector(emulator_group_id) * vector(emulator_group_size) + vector(emulator_local_id);
}

}  // namespace emulator
