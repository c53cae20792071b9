// One kernel for each type and op. It reads any number of inputs, combines them
// in a given tree and writes any number of outputs, in one pass. The arithmetic
// is that of internal/kernel, and gpu/internal/fused writes the parameter.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;

#define INLINE static __device__ __forceinline__

constexpr int threads = 256, vectorBytes = 16, inlineWords = 44, stackDepth = 14;

// The table has a word for each step of the tree, and then the rows. A row is
// its first block, its length in bytes, its inputs and its outputs. A step
// combines the next one to four inputs (its low byte), and then merges the result
// with as many earlier ones as its other bytes say.
struct Job {
    const u64* table;  // null if the table is in words
    u32 steps, rows, inputs, outputs, tileBytes, divisor;
    u64 words[inlineWords];

    // nvcc 12.0 miscompiles a pointer that may be to either place.
    __device__ __forceinline__ u64 operator[](u32 i) const { return table ? __ldg(table + i) : words[i]; }
};

// A format converts elements to and from the type in which they are computed.
template <class T> struct Same {
    typedef T Elem;
    typedef T Acc;
    INLINE T widen(T x) { return x; }
    INLINE T finish(T x, u32) { return x; }
};

struct Half {
    typedef u16 Elem;
    typedef float Acc;
    INLINE float widen(u16 h) {
        float x;
        asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h));
        return x;
    }
    INLINE u16 finish(float x, u32) {
        u16 h;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x));
        return h;
    }
};

struct Brain {
    typedef u16 Elem;
    typedef float Acc;
    INLINE float widen(u16 h) { return __uint_as_float(u32(h) << 16); }
    INLINE u16 finish(float x, u32) {
        u32 bits = __float_as_uint(x);
        return (x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
};

#define OPERATOR(Name, expression)                                     \
    template <class F> struct Name : F {                               \
        typedef typename F::Acc Acc;                                   \
        INLINE Acc combine(Acc a, Acc b) { return Acc(expression); }   \
    };
OPERATOR(Sum, a + b)
OPERATOR(Prod, 1u * a * b)  // unsigned, so that narrow integers wrap
OPERATOR(Min, b < a ? b : a)
OPERATOR(Max, b > a ? b : a)
OPERATOR(And, a & b)
OPERATOR(Or, a | b)
OPERATOR(Xor, a ^ b)

template <class F> struct Avg : Sum<F> {
    typedef typename F::Acc Acc;
    INLINE typename F::Elem finish(Acc x, u32 divisor) { return F::finish(x / Acc(divisor), 1); }
};

template <class E, class A> struct Wide {
    typedef E Elem;
    typedef A Acc;
    INLINE A widen(E x) { return x; }
    INLINE E finish(A x, u32) { return E(x); }
};

template <class E> struct Avg128 : Sum<Wide<E, __int128>> {
    // A mean fits in 64 bits, so the magnitude's high word is below the divisor.
    INLINE E finish(__int128 x, u32 divisor) {
        unsigned __int128 magnitude = x < 0 ? -x : x;
        u64 upper = u64(magnitude >> 32), lower = (upper % divisor) << 32 | u32(magnitude);
        u64 quotient = (upper / divisor) << 32 | lower / divisor;
        return x < 0 ? -quotient : quotient;
    }
};

template <class T> struct Complex { T re, im; };

template <class T> struct ComplexProd : Same<Complex<T>> {
    INLINE Complex<T> combine(Complex<T> a, Complex<T> b) {
        return {T(double(a.re) * b.re - double(a.im) * b.im), T(double(a.re) * b.im + double(a.im) * b.re)};
    }
};

// An order ranks values as Go's min and max do. Floats go by their bits.
template <class T> struct IntegerOrder {
    typedef T Value;
    INLINE bool isNaN(T) { return false; }
    INLINE T key(T x) { return x; }
};

template <class T, T infinity> struct FloatOrder {
    typedef T Value;
    static constexpr T magnitude = T(~0ull >> (65 - 8 * sizeof(T)));
    INLINE bool isNaN(T x) { return (x & magnitude) > infinity; }
    INLINE T key(T x) { return x < 0 ? x ^ magnitude : x; }
};

template <class O, bool least> struct Extreme : Same<typename O::Value> {
    typedef typename O::Value T;
    INLINE T combine(T a, T b) { return O::isNaN(a) || O::isNaN(b) ? T(-1) : (O::key(b) < O::key(a)) == least ? b : a; }
};

struct Located { u64 value; i64 index; };  // the value's high bytes may be padding

template <class O, bool least> struct Locate : Same<Located> {
    INLINE Located combine(Located a, Located b) {
        typename O::Value x = a.value, y = b.value;
        if (O::isNaN(x) != O::isNaN(y)) return O::isNaN(y) ? b : a;
        if (O::isNaN(x) || x == y) return b.index < a.index ? b : a;
        return (O::key(y) < O::key(x)) == least ? b : a;
    }
};

// Vector is what one thread reads or writes at a time: in one access if it is
// whole and aligned, and otherwise element by element.
template <class T> struct Vector {
    static constexpr int lanes = vectorBytes / sizeof(T);
    union {
        uint4 bits;
        T lane[lanes];
    };

    __device__ __forceinline__ void load(u64 address, u64 left) {
        const T* p = (const T*)__cvta_global_to_generic(address);
        if (left >= vectorBytes && address % vectorBytes == 0) {
            bits = *(const uint4*)p;
            return;
        }
#pragma unroll
        for (int i = 0; i < lanes; i++) lane[i] = i * sizeof(T) < left ? p[i] : T{};
    }

    __device__ __forceinline__ void store(u64 address, u64 left) const {
        T* p = (T*)__cvta_global_to_generic(address);
        if (left >= vectorBytes && address % vectorBytes == 0) {
            // The compiler would merge a plain store with the narrow ones below.
            asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};"
                         :: "l"(address), "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w) : "memory");
            return;
        }
#pragma unroll
        for (int i = 0; i < lanes; i++)
            if (i * sizeof(T) < left) p[i] = lane[i];
    }
};

// The input or the outputs of a 16-bit kernel may be float32 partial results. Their
// addresses in the table are halved, so that a row's length and offsets serve all alike.
enum Widths { same, widening, narrowing };

template <class Op> struct Partial {
    typedef Vector<typename Op::Elem> Elements;
    typename Op::Acc lane[Elements::lanes];

    INLINE Partial of(const Elements& v) {
        Partial p;
#pragma unroll
        for (int i = 0; i < Elements::lanes; i++) p.lane[i] = Op::widen(v.lane[i]);
        return p;
    }

    __device__ __forceinline__ Partial operator*(const Partial& right) const {
        Partial p;
#pragma unroll
        for (int i = 0; i < Elements::lanes; i++) p.lane[i] = Op::combine(lane[i], right.lane[i]);
        return p;
    }

    INLINE Partial loadWide(u64 address, u64 left) {
        Vector<float> low, high;
        low.load(2 * address, 2 * left);
        high.load(2 * address + vectorBytes, 2 * left - min(2 * left, u64(vectorBytes)));
        Partial p;
#pragma unroll
        for (int i = 0; i < 4; i++) p.lane[i] = low.lane[i], p.lane[4 + i] = high.lane[i];
        return p;
    }

    __device__ __forceinline__ void storeWide(u64 address, u64 left) const {
        Vector<float> low, high;
#pragma unroll
        for (int i = 0; i < 4; i++) low.lane[i] = lane[i], high.lane[i] = lane[4 + i];
        low.store(2 * address, 2 * left);
        high.store(2 * address + vectorBytes, 2 * left - min(2 * left, u64(vectorBytes)));
    }

    // step starts all its loads before it uses any.
    INLINE Partial step(const Job& job, u32 inputs, int n, u64 offset, u64 left) {
        Elements v[4] = {};
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (i < n) v[i].load(job[inputs + i] + offset, left);
        Partial result = of(v[0]);
        if (n > 1) result = result * of(v[1]);
        if (n > 2) result = result * (n > 3 ? of(v[2]) * of(v[3]) : of(v[2]));
        return result;
    }
};

// findRow returns where the last row lies that begins at or before this block.
INLINE u32 findRow(const Job& job) {
    u32 row = job.steps, width = 2 + job.inputs + job.outputs;
    for (u32 n = job.rows; n > 1; n -= n / 2)
        if (job[row + n / 2 * width] <= blockIdx.x) row += n / 2 * width;
    return row;
}

template <class Op, Widths widths = same> INLINE void reduce(const Job& job) {
    typedef Partial<Op> P;
    u32 row = findRow(job);
    u64 bytes = job[row + 1], tile = (blockIdx.x - job[row]) * job.tileBytes, end = min(bytes, tile + job.tileBytes);
#pragma unroll 1
    for (u64 offset = tile + threadIdx.x * vectorBytes; offset < end; offset += threads * vectorBytes) {
        u32 address = row + 2;
        P top, stack[stackDepth];  // up to four inputs never touch the stack
#pragma unroll 1
        for (u32 s = 0, depth = 0;; stack[depth++] = top) {
            u32 step = job[s];
            if constexpr (widths == narrowing) top = P::loadWide(job[address] + offset, bytes - offset);
            else top = P::step(job, address, u8(step), offset, bytes - offset);
            address += u8(step);
#pragma unroll 1
            for (u32 merges = step >> 8; merges > 0; merges--) top = stack[--depth] * top;
            if (++s == job.steps) break;
        }
        typename P::Elements result;
#pragma unroll
        for (int i = 0; i < P::Elements::lanes; i++) result.lane[i] = Op::finish(top.lane[i], job.divisor);
#pragma unroll 1
        for (u32 i = 0; i < job.outputs; i++) {
            if constexpr (widths == widening) top.storeWide(job[address + i] + offset, bytes - offset);
            else result.store(job[address + i] + offset, bytes - offset);
        }
    }
}

#define KERNEL(name, ...) \
    extern "C" __global__ void __launch_bounds__(threads) name(const __grid_constant__ Job job) { reduce<__VA_ARGS__>(job); }

#define LOCATED(type, ...)                             \
    KERNEL(MinLoc_##type, Locate<__VA_ARGS__, true>)   \
    KERNEL(MaxLoc_##type, Locate<__VA_ARGS__, false>)

#define INTEGER(type, T, ...)              \
    KERNEL(Min_##type, Min<Same<T>>)       \
    KERNEL(Max_##type, Max<Same<T>>)       \
    KERNEL(Avg_##type, __VA_ARGS__)        \
    LOCATED(type, IntegerOrder<T>)

// These serve signed integers too.
#define UNSIGNED(type, T, ...)             \
    INTEGER(type, T, __VA_ARGS__)          \
    KERNEL(Sum_##type, Sum<Same<T>>)       \
    KERNEL(Prod_##type, Prod<Same<T>>)     \
    KERNEL(And_##type, And<Same<T>>)       \
    KERNEL(Or_##type, Or<Same<T>>)         \
    KERNEL(Xor_##type, Xor<Same<T>>)

#define FLOAT(type, F, ...)                            \
    KERNEL(Sum_##type, Sum<F>)                         \
    KERNEL(Prod_##type, Prod<F>)                       \
    KERNEL(Avg_##type, Avg<F>)                         \
    KERNEL(Min_##type, Extreme<__VA_ARGS__, true>)     \
    KERNEL(Max_##type, Extreme<__VA_ARGS__, false>)    \
    LOCATED(type, __VA_ARGS__)

// Narrowing divides, which by 1 changes nothing.
#define NARROW(type, F)                                \
    KERNEL(Sum_##type##_widening, Sum<F>, widening)    \
    KERNEL(Prod_##type##_widening, Prod<F>, widening)  \
    KERNEL(Avg_##type##_narrowing, Avg<F>, narrowing)

INTEGER(int8, i8, Avg<Wide<i8, i32>>)
INTEGER(int16, i16, Avg<Wide<i16, i64>>)
INTEGER(int32, i32, Avg<Wide<i32, i64>>)
INTEGER(int64, i64, Avg128<i64>)
UNSIGNED(uint8, u8, Avg<Wide<u8, u32>>)
UNSIGNED(uint16, u16, Avg<Wide<u16, u64>>)
UNSIGNED(uint32, u32, Avg<Wide<u32, u64>>)
UNSIGNED(uint64, u64, Avg128<u64>)
FLOAT(float16, Half, FloatOrder<i16, 0x7c00>)
FLOAT(bfloat16, Brain, FloatOrder<i16, 0x7f80>)
FLOAT(float32, Same<float>, FloatOrder<i32, 0x7f800000>)
FLOAT(float64, Same<double>, FloatOrder<i64, 0x7ff0000000000000>)
NARROW(float16, Half)
NARROW(bfloat16, Brain)
KERNEL(Prod_complex64, ComplexProd<float>)
KERNEL(Prod_complex128, ComplexProd<double>)
