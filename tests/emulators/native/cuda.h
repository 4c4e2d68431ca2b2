// What NVRTC and hiprtc predefine, for host C++. Define for each only what it has.
#pragma once
#include "engine.h"

#define __device__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Unlike `static`, this may follow `extern`. One group runs at a time.
#define __shared__ thread_local

#define threadIdx emulator_local_id
#define blockIdx emulator_group_id
#define blockDim emulator_group_size
#define gridDim emulator_groups
#define __syncthreads() emulator_barrier()
#define __threadfence() __atomic_thread_fence(__ATOMIC_SEQ_CST)

static const int& warpSize = *(const int*)&emulator_lanes;

typedef unsigned long size_t;
extern "C" int printf(const char* format, ...);

// The alignment of a trivial copy would not be checked.
#define EMULATOR_CHECKED_COPIES(V) \
    V() = default; \
    V(const V& other) { *this = other; } \
    void operator=(const V& other) { __builtin_memcpy(&x, &other.x, sizeof(V)); }
#define EMULATOR_VECTOR2(T, name) \
    struct __align__(2 * sizeof(T)) name##2 { \
        T x, y; \
        name##2(T x, T y) : x(x), y(y) {} \
        EMULATOR_CHECKED_COPIES(name##2) \
    }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }
#define EMULATOR_VECTOR3(T, name) \
    struct name##3 { \
        T x, y, z; \
    }; \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }
#define EMULATOR_VECTORS(T, name) \
    EMULATOR_VECTOR2(T, name) \
    EMULATOR_VECTOR3(T, name) \
    struct __align__(4 * sizeof(T)) name##4 { \
        T x, y, z, w; \
        name##4(T x, T y, T z, T w) : x(x), y(y), z(z), w(w) {} \
        EMULATOR_CHECKED_COPIES(name##4) \
    }; \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATOR_VECTORS(signed char, char)
EMULATOR_VECTORS(unsigned char, uchar)
EMULATOR_VECTORS(short, short)
EMULATOR_VECTORS(unsigned short, ushort)
EMULATOR_VECTORS(int, int)
EMULATOR_VECTORS(unsigned, uint)
EMULATOR_VECTORS(float, float)
EMULATOR_VECTOR2(long long, longlong)
EMULATOR_VECTOR2(unsigned long long, ulonglong)
EMULATOR_VECTOR2(double, double)
EMULATOR_VECTOR3(double, double)

#ifndef __CUDACC_RTC__
// HIP's vectors have arithmetic, and CUDA's have none.
#define EMULATOR_LANES(V, T, expression) \
    V result = {}; \
    for (unsigned k = 0; k < sizeof(V) / sizeof(T); ++k) ((T*)&result)[k] = expression; \
    return result;
#define EMULATOR_OPERATOR(V, T, op) \
    inline V operator op(V a, V b) { EMULATOR_LANES(V, T, ((T*)&a)[k] op((T*)&b)[k]) } \
    inline V operator op(V a, T b) { EMULATOR_LANES(V, T, ((T*)&a)[k] op b) } \
    inline V operator op(T a, V b) { EMULATOR_LANES(V, T, a op((T*)&b)[k]) } \
    inline void operator op##=(V& a, V b) { a = a op b; } \
    inline void operator op##=(V& a, T b) { a = a op b; }
#define EMULATOR_ARITHMETIC(V, T) \
    EMULATOR_OPERATOR(V, T, +) EMULATOR_OPERATOR(V, T, -) \
    EMULATOR_OPERATOR(V, T, *) EMULATOR_OPERATOR(V, T, /) \
    inline V operator-(V a) { EMULATOR_LANES(V, T, -((T*)&a)[k]) }
#define EMULATOR_SHORT_ARITHMETIC(T, name) \
    EMULATOR_ARITHMETIC(name##2, T) EMULATOR_ARITHMETIC(name##3, T) EMULATOR_ARITHMETIC(name##4, T)
EMULATOR_SHORT_ARITHMETIC(int, int)
EMULATOR_SHORT_ARITHMETIC(unsigned, uint)
EMULATOR_SHORT_ARITHMETIC(float, float)
EMULATOR_ARITHMETIC(double2, double)
EMULATOR_ARITHMETIC(double3, double)
#endif

#ifdef __CUDACC_RTC__
#ifndef __CUDA_ARCH__
#define __CUDA_ARCH__ 900
#endif
inline size_t __cvta_generic_to_shared(const void* pointer) { return (size_t)pointer; }
#define assert(condition) ((condition) ? (void)0 : __builtin_trap())
#endif

#define EMULATOR_MATH(T, f) \
    T acos##f(T), acosh##f(T), asin##f(T), asinh##f(T), atan##f(T), atanh##f(T), cbrt##f(T), \
        ceil##f(T), cos##f(T), cosh##f(T), erf##f(T), erfc##f(T), exp##f(T), exp2##f(T), \
        expm1##f(T), fabs##f(T), floor##f(T), lgamma##f(T), log##f(T), log10##f(T), log1p##f(T), \
        log2##f(T), rint##f(T), sin##f(T), sinh##f(T), sqrt##f(T), tan##f(T), tanh##f(T), \
        tgamma##f(T), trunc##f(T); \
    T atan2##f(T, T), copysign##f(T, T), fmax##f(T, T), fmin##f(T, T), fmod##f(T, T), \
        hypot##f(T, T), nextafter##f(T, T), pow##f(T, T), remainder##f(T, T); \
    T fma##f(T, T, T), ldexp##f(T, int);
extern "C" {
EMULATOR_MATH(float, f)
EMULATOR_MATH(double, )
}

#define __expf expf
#define __logf logf
#define __sinf sinf
#define __cosf cosf
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
// The C library declares these names too, and defines none of them.
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __powf powf
inline double rsqrt(double x) { return 1 / sqrt(x); }

#define EMULATOR_CLASSIFY(T) \
    inline bool isnan(T x) { return __builtin_isnan(x); } \
    inline bool isinf(T x) { return __builtin_isinf(x); } \
    inline bool isfinite(T x) { return __builtin_isfinite(x); } \
    inline bool signbit(T x) { return __builtin_signbit(x); }
EMULATOR_CLASSIFY(float)
EMULATOR_CLASSIFY(double)

#define EMULATOR_EXTREMES(T, A, B) \
    inline T min(A a, B b) { return (T)a < (T)b ? a : b; } \
    inline T max(A a, B b) { return (T)a > (T)b ? a : b; }
#define EMULATOR_EXTREMES_OF_WIDTH(T) \
    EMULATOR_EXTREMES(T, T, T) \
    EMULATOR_EXTREMES(unsigned T, unsigned T, unsigned T) \
    EMULATOR_EXTREMES(unsigned T, T, unsigned T) \
    EMULATOR_EXTREMES(unsigned T, unsigned T, T)
EMULATOR_EXTREMES_OF_WIDTH(int)
EMULATOR_EXTREMES_OF_WIDTH(long long)

inline int abs(int x) { return x < 0 ? -x : x; }
inline long long llabs(long long x) { return x < 0 ? -x : x; }

#ifdef __HIPCC_RTC__
typedef unsigned emulator_bit_count;
#else
typedef int emulator_bit_count;
#endif
inline emulator_bit_count __popc(unsigned x) { return __builtin_popcount(x); }
inline emulator_bit_count __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
inline emulator_bit_count __ffs(int x) { return __builtin_ffs(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }

#define EMULATOR_BIT_CAST(name, From, To) \
    inline To name(From x) { return __builtin_bit_cast(To, x); }
EMULATOR_BIT_CAST(__float_as_int, float, int)
EMULATOR_BIT_CAST(__float_as_uint, float, unsigned)
EMULATOR_BIT_CAST(__int_as_float, int, float)
EMULATOR_BIT_CAST(__uint_as_float, unsigned, float)
EMULATOR_BIT_CAST(__double_as_longlong, double, long long)
EMULATOR_BIT_CAST(__longlong_as_double, long long, double)

#define EMULATOR_ATOMIC(name, T, result) \
    inline T name(T* address, T value) \
    { \
        const T old = *address; \
        *address = result; \
        return old; \
    }
#define EMULATOR_INTEGER_ATOMICS(T) \
    EMULATOR_ATOMIC(atomicAdd, T, old + value) \
    EMULATOR_ATOMIC(atomicExch, T, value) \
    EMULATOR_ATOMIC(atomicMin, T, min(old, value)) \
    EMULATOR_ATOMIC(atomicMax, T, max(old, value)) \
    EMULATOR_ATOMIC(atomicAnd, T, old & value) \
    EMULATOR_ATOMIC(atomicOr, T, old | value) \
    EMULATOR_ATOMIC(atomicXor, T, old ^ value) \
    inline T atomicCAS(T* address, T expected, T value) \
    { \
        emulator_contend(); \
        return *address == expected ? atomicExch(address, value) : *address; \
    }
EMULATOR_INTEGER_ATOMICS(int)
EMULATOR_INTEGER_ATOMICS(unsigned)
EMULATOR_INTEGER_ATOMICS(unsigned long long)
EMULATOR_ATOMIC(atomicSub, int, old - value)
EMULATOR_ATOMIC(atomicSub, unsigned, old - value)
EMULATOR_ATOMIC(atomicMin, long long, min(old, value))
EMULATOR_ATOMIC(atomicMax, long long, max(old, value))
EMULATOR_ATOMIC(atomicAdd, float, old + value)
EMULATOR_ATOMIC(atomicAdd, double, old + value)
EMULATOR_ATOMIC(atomicExch, float, value)

#ifdef __HIPCC_RTC__
#define __HIP_MEMORY_SCOPE_WORKGROUP 3
#define __HIP_MEMORY_SCOPE_AGENT 4
EMULATOR_ATOMIC(atomicSub, unsigned long long, old - value)
EMULATOR_ATOMIC(atomicSub, float, old - value)
EMULATOR_ATOMIC(atomicSub, double, old - value)
EMULATOR_ATOMIC(atomicExch, double, value)
#endif

#include "cuda_halves.h"
#include "cuda_warps.h"

namespace emulator {

// Shared arrays are found by their distance from this.
extern "C" {
thread_local char emulator_anchor;
void* emulator_find_anchor() { return &emulator_anchor; }
}

// A parameter's kind (the letter of its dtype, or `*`), and the size of its value or the
// alignment of an element.
template <typename T>
struct parameter {
    static constexpr int size = sizeof(T);
    static constexpr int kind = __is_same(T, bool)             ? 'b'
        : __is_same(T, Half<brain16>)                          ? 'V'
        : __is_same(T, Half<binary16>) || __is_floating_point(T) ? 'f'
        : __is_signed(T)                                       ? 'i'
                                                               : 'u';
};
template <typename T>
struct parameter<T*> {
    static constexpr int size = alignof(T), kind = '*';
};

template <typename... Parameters>
int describe(void (*)(Parameters...), int* out)
{
    const int rows[][2] = {{parameter<Parameters>::kind, parameter<Parameters>::size}..., {}};
    __builtin_memcpy(out, rows, sizeof rows);
    return sizeof...(Parameters);
}

template <typename T, T... indices>
struct caller {
    template <typename... Parameters>
    static void call(void (*kernel)(Parameters...), void** arguments)
    {
        kernel(*(Parameters*)arguments[indices]...);
    }
};

template <typename... Parameters>
void call(void (*kernel)(Parameters...), void** arguments)
{
    __make_integer_seq<caller, int, sizeof...(Parameters)>::call(kernel, arguments);
}

}  // namespace emulator
