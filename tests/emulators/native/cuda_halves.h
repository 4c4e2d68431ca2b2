// The 16-bit floats of CUDA and HIP, with the conversions and the faults of each vendor's own.
#pragma once

namespace emulator {

// Rounding this again, to 16 bits, is as good as rounding the original once.
inline float round_to_odd(long double x)
{
    const float near = x;
    if (near == x || x != x) {
        return near;
    }
    const unsigned beyond = __builtin_fabsl(near) > __builtin_fabsl(x);
    return __builtin_bit_cast(float, (__builtin_bit_cast(unsigned, near) - beyond) | 1);
}

struct binary16 {
    static unsigned short narrow(float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); }
    static float widen(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
};

struct brain16 {
    static unsigned short narrow(float x)
    {
        const unsigned bits = __builtin_bit_cast(unsigned, x);
        return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    }
    static float widen(unsigned short bits) { return __builtin_bit_cast(float, bits << 16); }
};

#define EMULATOR_HALF_ARITHMETIC(symbol) \
    friend Half operator symbol(Half a, Half b) { return Half((float)a symbol(float) b); } \
    friend Half& operator symbol##=(Half& a, Half b) { return a = a symbol b; }
#define EMULATOR_HALF_COMPARISON(symbol) \
    friend bool operator symbol(Half a, Half b) { return (float)a symbol(float) b; }

template <typename Format>
struct Half {
    unsigned short bits;

    Half() = default;
#ifdef __HIPCC_RTC__
    static constexpr bool only_from_float = __is_same(Format, brain16);
#else
    static constexpr bool only_from_float = false;
#endif
    Half(long double x) : bits(Format::narrow(only_from_float ? (float)x : round_to_odd(x))) {}
    operator float() const { return Format::widen(bits); }

    friend Half operator-(Half a) { return a.bits ^= 0x8000, a; }
    EMULATOR_HALF_ARITHMETIC(+)
    EMULATOR_HALF_ARITHMETIC(-)
    EMULATOR_HALF_ARITHMETIC(*)
    EMULATOR_HALF_ARITHMETIC(/)
    EMULATOR_HALF_COMPARISON(==)
    EMULATOR_HALF_COMPARISON(!=)
    EMULATOR_HALF_COMPARISON(<)
    EMULATOR_HALF_COMPARISON(>)
#ifdef __HIPCC_RTC__  // AMD's are true of a NaN
    friend bool operator<=(Half a, Half b) { return !(a > b); }
    friend bool operator>=(Half a, Half b) { return !(a < b); }
#else
    EMULATOR_HALF_COMPARISON(<=)
    EMULATOR_HALF_COMPARISON(>=)
#endif
};

#define EMULATOR_HALF_FUNCTIONS(T, word) \
    inline float __##word##2float(T x) { return x; } \
    inline T __float2##word(float x) { return x; } \
    EMULATOR_BIT_CAST(__##word##_as_short, T, short) \
    EMULATOR_BIT_CAST(__##word##_as_ushort, T, unsigned short) \
    EMULATOR_BIT_CAST(__short_as_##word, short, T) \
    EMULATOR_BIT_CAST(__ushort_as_##word, unsigned short, T)

namespace fp16 {
typedef Half<binary16> __half;
EMULATOR_HALF_FUNCTIONS(__half, half)
#ifdef __CUDACC_RTC__
inline __half __double2half(double x) { return x; }
EMULATOR_ATOMIC(atomicAdd, __half, old + value)
#endif
}  // namespace fp16

namespace bf16 {
#ifdef __CUDACC_RTC__
typedef Half<brain16> __nv_bfloat16;
EMULATOR_HALF_FUNCTIONS(__nv_bfloat16, bfloat16)
inline __nv_bfloat16 __double2bfloat16(double x) { return x; }
EMULATOR_ATOMIC(atomicAdd, __nv_bfloat16, old + value)
#else
typedef Half<brain16> hip_bfloat16;
#endif
}  // namespace bf16

}  // namespace emulator

#ifdef __HIPCC_RTC__  // NVRTC has them only from the headers
using namespace emulator::fp16;
using namespace emulator::bf16;
#endif
