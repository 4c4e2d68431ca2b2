// PTX's numbers, in C that needs no more than SSE2 and the C library.
#pragma once

typedef _Bool pred;
typedef unsigned char u8, b8;
typedef unsigned short u16, b16;
typedef unsigned u32, b32;
typedef unsigned long u64, b64;
typedef unsigned __int128 u128;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long s64;
typedef __int128 s128;
typedef long double exact;  // holds any value of any of PTX's types

// <math.h> and <fenv.h> would take longer to read than most kernels.
float fmaf(float, float, float), sqrtf(float);
double fma(double, double, double), sqrt(double), sin(double), cos(double), tanh(double),
    log2(double), exp2(double), fabs(double), rint(double), trunc(double), floor(double),
    ceil(double), ldexp(double, int);
exact fabsl(exact), rintl(exact), ldexpl(exact, int), copysignl(exact, exact);
int ilogbl(exact), fesetround(int);

// Integers

static s128 clamp(s128 x, s128 low, s128 high) { return x < low ? low : x > high ? high : x; }

static int bit_length(u64 x) { return x ? 64 - __builtin_clzl(x) : 0; }

static u64 low_bits(int count) { return count < 64 ? (1ul << count) - 1 : ~0ul; }

// `x` has been extended by its own sign.
static u64 extract(s128 x, u8 start, u8 length, pred is_signed)
{
    const s128 field = x >> (start < 64 ? start : 64);
    const pred is_negative = is_signed && length && field >> (length < 64 ? length - 1 : 63) & 1;
    return is_negative ? field | ~low_bits(length) : field & low_bits(length);
}

static u64 insert(u64 field, u64 base, u8 start, u8 length)
{
    return start < 64 ? base & ~(low_bits(length) << start) | (field & low_bits(length)) << start
                      : base;
}

static u32 permute(u32 low, u32 high, u32 selectors)
{
    u32 result = 0;
    for (int k = 0; k < 4; ++k, selectors >>= 4) {
        const s8 byte = ((u64)high << 32 | low) >> 8 * (selectors & 7);
        result |= (u32)(u8)(selectors & 8 ? byte >> 7 : byte) << 8 * k;
    }
    return result;
}

static u32 look_up_bits(u32 a, u32 b, u32 c, u8 table)
{
    u32 result = 0;
    for (int row = 0; row < 8; ++row) {
        if (table >> row & 1) {
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
        }
    }
    return result;
}

// Formats and rounding

struct format {
    int exponent_bits, fraction_bits;
};
static const struct format F16 = {5, 10}, BF16 = {8, 7}, F32 = {8, 23}, F64 = {11, 52};

enum rounding { TO_NEAREST = 0, DOWNWARD = 0x400, UPWARD = 0x800, TOWARD_ZERO = 0xC00 };

#define ROUNDED(rounding, expression) \
    ({ \
        fesetround(rounding); \
        const __auto_type rounded = expression; \
        fesetround(TO_NEAREST); \
        rounded; \
    })

static u64 sign_bit(struct format f) { return 1ul << f.exponent_bits + f.fraction_bits; }
static u64 infinity(struct format f) { return low_bits(f.exponent_bits) << f.fraction_bits; }
static int bias(struct format f) { return low_bits(f.exponent_bits - 1); }

static u64 flush(u64 bits, struct format f)
{
    return bits & infinity(f) ? bits : bits & sign_bit(f);
}

// That of the leading bit, or for a subnormal number that of the smallest normal one.
static int exponent(exact x, struct format f)
{
    return x != 0 && ilogbl(x) > 1 - bias(f) ? ilogbl(x) : 1 - bias(f);
}

static exact round_to(exact x, struct format f, enum rounding rounding)
{
    if (!__builtin_isfinite(x)) {
        return x;
    }
    const int last_place = exponent(x, f) - f.fraction_bits;
    const exact places = ldexpl(x, -last_place);
    const exact whole = rounding == TO_NEAREST ? rintl(places) : ROUNDED(rounding, rintl(places));
    const exact result = ldexpl(whole, last_place);
    if (exponent(result, f) <= bias(f)) {
        return result;
    }
    const pred outward = rounding == TO_NEAREST || rounding == (x < 0 ? DOWNWARD : UPWARD);
    const exact largest = ldexpl(2 - ldexpl(1, -f.fraction_bits), bias(f));
    return copysignl(outward ? __builtin_infl() : largest, x);
}

static double decode(u64 bits, struct format f)
{
    const u64 size = bits & ~sign_bit(f), field = size >> f.fraction_bits;
    const int scale = field ? field : 1;
    const double x = size > infinity(f) ? __builtin_nan("")
        : size == infinity(f)
        ? __builtin_inf()
        : ldexp(size - (scale - 1ul << f.fraction_bits), scale - bias(f) - f.fraction_bits);
    return bits & sign_bit(f) ? -x : x;
}

static u64 encode(exact x, struct format f)
{
    if (x != x) {
        return ~sign_bit(f);
    }
    const u64 sign = __builtin_signbit(x) ? sign_bit(f) : 0;
    const exact size = fabsl(round_to(x, f, TO_NEAREST));
    if (__builtin_isinf(size)) {
        return sign | infinity(f);
    }
    const int scale = exponent(size, f);
    const u64 significand = ldexpl(size, f.fraction_bits - scale);
    return sign | ((u64)(scale + bias(f) - 1) << f.fraction_bits) + significand;
}

// Between bits and numbers. Only a double keeps the sign and payload of a NaN that it is given.
static double to_f16(u16 bits) { return decode(bits, F16); }
static double to_bf16(u16 bits) { return decode(bits, BF16); }
static float to_f32(u32 bits) { return __builtin_bit_cast(float, bits); }
static double to_f64(u64 bits) { return __builtin_bit_cast(double, bits); }
static u16 from_f16(exact x) { return encode(x, F16); }
static u16 from_bf16(exact x) { return encode(x, BF16); }
static u32 from_f32(float x) { return x == x ? __builtin_bit_cast(u32, x) : 0x7FFFFFFF; }
static u64 from_f64(double x) { return __builtin_bit_cast(u64, x); }

// Floats

static u64 saturate(double whole, s64 low, u64 high, u64 of_nan)
{
    return whole != whole ? of_nan
        : whole <= low    ? low
        : whole >= high   ? high
        : whole < 0       ? (u64)(s64)whole
                          : (u64)whole;
}

static exact sat(exact x) { return x > 1 ? 1 : x > 0 ? x : 0; }
static exact relu(exact x) { return x <= 0 ? 0 : x; }

static double extreme(double a, double b, pred is_max, pred nan_wins)
{
    if (a != a || b != b) {
        return (a != a) == nan_wins ? a : b;
    }
    const pred a_is_less = a == b ? __builtin_signbit(a) : a < b;
    return a_is_less == is_max ? b : a;
}

// Of halves, whose product is exact. An inexact sum is made odd, so that it can be rounded again.
static double fma_to_odd(double a, double b, double c)
{
    const double down = ROUNDED(DOWNWARD, a * b + c), up = ROUNDED(UPWARD, a * b + c);
    return down == up ? a * b + c : from_f64(down) & 1 ? down : up;
}

// It multiplies by a reciprocal, which is zero if it would be subnormal.
static float divide_roughly(float a, float b)
{
    return fabs(b) > 0x1p126 ? a * __builtin_copysignf(0, b) : a / b;
}

static u64 upper_word(u64 bits)
{
    return __builtin_isnan(to_f64(bits)) ? 0x7FFFFFFF00000000 : bits >> 32 << 32;
}
