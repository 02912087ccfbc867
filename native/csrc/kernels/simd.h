// Vectors, and the few operations that the compiler's vector types lack, for each instruction set.
#pragma once
#include <algorithm>
#include <cstdint>
#include <cstring>

#define INLINE inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")

#if defined(__AVX512VNNI__)
#include <immintrin.h>
constexpr int LANES = 16, REGISTERS = 32;
#elif defined(__AVX2__)
#include <immintrin.h>
constexpr int LANES = 8, REGISTERS = 16;
#elif defined(__ARM_FEATURE_DOTPROD)
#include <arm_neon.h>
constexpr int LANES = 4, REGISTERS = 32;
#else
#error "the kernels need AVX2, or NEON with dot products"
#endif

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));

template <class Value>
INLINE Value load(const void *from) {
    Value value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class Value>
INLINE void store(void *to, Value value) { std::memcpy(to, &value, sizeof value); }

INLINE Floats splat(float value) { return value - Floats{}; }
INLINE Ints splat(int32_t value) { return value - Ints{}; }
INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
INLINE Ints truncated(Floats values) { return __builtin_convertvector(values, Ints); }
INLINE Floats magnitude(Floats values) { return Floats(Ints(values) & INT32_MAX); }
INLINE Floats select(Ints where, Floats yes, Floats no) { return Floats((where & Ints(yes)) | (~where & Ints(no))); }

// As bits, so that NaN wins and the loop is vectorized.
INLINE float largest_magnitude(const float *values, int64_t count) {
    int32_t largest = 0;
    for (int64_t i = 0; i < count; ++i) largest = std::max(largest, load<int32_t>(values + i) & INT32_MAX);
    return load<float>(&largest);
}

// Each instruction set defines:
//   fma(a, b, c)           a * b + c, rounded once. Nothing else is fused, so all widths of a kernel round alike.
//   larger(a, b)           the larger, or b where a is NaN
//   load_halves(from)      16-bit floats
//   look_up(table, bytes)  each byte's entry in a table of 16
//   load_fours(from, step) four floats from each of from, from + step, ...
//   zip_low, zip_high      within each four lanes: a0 b0 a1 b1, and a2 b2 a3 b3
//   settle(sum)            keeps the compiler from regrouping a sum, which would spill registers
#if defined(__AVX512VNNI__)

INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Floats larger(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE Floats load_halves(const void *from) { return _mm512_cvtph_ps(load<__m256i>(from)); }
INLINE Words look_up(const int8_t *table, Words bytes) {
    return Words(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load<__m128i>(table)), __m512i(bytes)));
}
INLINE Floats load_fours(const float *from, int64_t step) {
    __m512 fours = _mm512_castps128_ps512(_mm_loadu_ps(from));
    fours = _mm512_insertf32x4(fours, _mm_loadu_ps(from + step), 1);
    fours = _mm512_insertf32x4(fours, _mm_loadu_ps(from + 2 * step), 2);
    return _mm512_insertf32x4(fours, _mm_loadu_ps(from + 3 * step), 3);
}
INLINE Floats zip_low(Floats a, Floats b) { return _mm512_unpacklo_ps(a, b); }
INLINE Floats zip_high(Floats a, Floats b) { return _mm512_unpackhi_ps(a, b); }
INLINE void settle(Ints &sum) { asm("" : "+v"(sum)); }

#elif defined(__AVX2__)

INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Floats load_halves(const void *from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
INLINE Words look_up(const int8_t *table, Words bytes) {
    return Words(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(table)), __m256i(bytes)));
}
INLINE Floats load_fours(const float *from, int64_t step) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(from)), _mm_loadu_ps(from + step), 1);
}
INLINE Floats zip_low(Floats a, Floats b) { return _mm256_unpacklo_ps(a, b); }
INLINE Floats zip_high(Floats a, Floats b) { return _mm256_unpackhi_ps(a, b); }
INLINE void settle(Ints &sum) { asm("" : "+x"(sum)); }

#else

INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
INLINE Floats larger(Floats a, Floats b) { return vmaxnmq_f32(a, b); }
INLINE Floats load_halves(const void *from) { return vcvt_f32_f16(load<float16x4_t>(from)); }
INLINE Words look_up(const int8_t *table, Words bytes) { return Words(vqtbl1q_s8(vld1q_s8(table), uint8x16_t(bytes))); }
INLINE Floats load_fours(const float *from, int64_t) { return vld1q_f32(from); }
INLINE Floats zip_low(Floats a, Floats b) { return vzip1q_f32(a, b); }
INLINE Floats zip_high(Floats a, Floats b) { return vzip2q_f32(a, b); }
INLINE void settle(Ints &sum) { asm("" : "+w"(sum)); }

#endif

constexpr int CACHE_LINE = 64;
constexpr int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }
constexpr int64_t round_up(int64_t count, int64_t size) { return divide_up(count, size) * size; }
