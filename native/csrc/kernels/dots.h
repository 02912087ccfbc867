// How a piece of a token's activations is rounded to integers, and how those meet the weights.
//
// A dot has a `Piece` of STEPS words, each of which is broadcast to meet one `operand` of the weights.
// `round` takes 32 activations and the factor that brings their token's largest to RANGE.
#pragma once
#include <algorithm>
#include <cmath>
#include <type_traits>

#include "simd.h"

// As bits, so that NaN wins and the loop is vectorized.
INLINE float largest_magnitude(const float *values, int64_t count) {
    int32_t largest = 0;
    for (int64_t i = 0; i < count; ++i) largest = std::max(largest, load<int32_t>(values + i) & INT32_MAX);
    return load<float>(&largest);
}

// Bytes with a step for each piece, as in ggml's Q8_0. The step is a whole number, so it can multiply integers.
struct ByteActivations {
    static constexpr int STEPS = 8;
    static constexpr float RANGE = 127.0f * INT16_MAX;

    struct Piece {
        int8_t values[32];
        // Where each run's sum starts, to take off the weights' zero.
        int32_t starts[2];
        union {
            float step;
            int16_t step_twice[2];
        };
        float total;
    };

    // Sets `values` and `total`, and returns the step.
    static INLINE float round_bytes(const float *values, float factor, Piece &piece) {
        const float wanted = std::ceil(largest_magnitude(values, 32) * factor * (1 / 127.0f));
        const float step = std::min(std::max(wanted, 1.0f), float(INT16_MAX)), to_steps = factor / step;
        int32_t rounded[32], total = 0;
        for (int i = 0; i < 32; ++i) total += rounded[i] = int32_t(std::nearbyint(values[i] * to_steps));
        std::copy_n(rounded, 32, piece.values);
        piece.total = total * step;
        return step;
    }
};

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)

// One instruction adds four products of bytes to each lane.
template <class Code>
struct Dot : ByteActivations {
#if defined(__ARM_FEATURE_DOTPROD)
    static constexpr int SHIFT = 0;
    static INLINE Ints add(Ints sum, Ints weights, Ints values) {
        return vdotq_s32(sum, int8x16_t(weights), int8x16_t(values));
    }
#else
    // x86 takes unsigned weights.
    static constexpr int SHIFT = Code::BITS == 8 ? 128 : 0;
    static INLINE Ints add(Ints sum, Ints weights, Ints values) {
#if defined(__AVX512VNNI__)
        return Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(weights), __m512i(values)));
#else
        return Ints(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(weights), __m256i(values)));
#endif
    }
#endif
    static constexpr int ZERO = Code::ZERO + SHIFT;

    static INLINE void round(const float *values, float factor, Piece &piece) {
        piece.step = round_bytes(values, factor, piece);
        for (int run = 0, length = 32 / Code::RUNS; ZERO && run < Code::RUNS; ++run) {
            int32_t sum = 0;
            for (int i = 0; i < length; ++i) sum += piece.values[run * length + i];
            piece.starts[run] = -ZERO * sum;
        }
    }
    static INLINE Ints operand(Words quad, int) { return Ints(quad ^ SHIFT * 0x01010101u); }
    static INLINE Ints start(const Piece &piece, int run) { return ZERO ? splat(piece.starts[run]) : Ints{}; }
    static INLINE Floats finish(Ints sum, const Piece &piece) { return to_floats(sum) * piece.step; }
};

#else

typedef int16_t Shorts __attribute__((vector_size(4 * LANES)));
typedef uint16_t WrappingShorts __attribute__((vector_size(4 * LANES)));

INLINE Ints add_pairs(Ints a, Ints b) { return Ints(_mm256_madd_epi16(__m256i(a), __m256i(b))); }

// AVX2, up to six bits: a lane holds two sums of 16 bits. They may wrap on the way, but a run's result fits.
template <class Code>
struct ShortSums : ByteActivations {
    static_assert(std::max(Code::ZERO, (1 << Code::BITS) - 1 - Code::ZERO) * 127 * 16 / Code::RUNS <= INT16_MAX);

    static INLINE void round(const float *values, float factor, Piece &piece) {
        piece.step_twice[0] = piece.step_twice[1] = int16_t(round_bytes(values, factor, piece));
        if (!Code::ZERO) return;
        const Ints taken = add(Ints{}, splat(Code::ZERO * 0x01010101), load<Ints>(piece.values));
        for (int run = 0, length = 8 / Code::RUNS; run < Code::RUNS; ++run) {
            uint32_t low = 0, high = 0;
            for (int i = run * length; i < (run + 1) * length; ++i) low -= taken[i], high -= taken[i] >> 16;
            piece.starts[run] = (low & 0xffff) | high << 16;
        }
    }
    static INLINE Ints operand(Words quad, int) { return Ints(quad); }
    static INLINE Ints start(const Piece &piece, int run) { return Code::ZERO ? splat(piece.starts[run]) : Ints{}; }
    static INLINE Ints add(Ints sum, Ints weights, Ints values) {
        return Ints(WrappingShorts(sum) + WrappingShorts(_mm256_maddubs_epi16(__m256i(weights), __m256i(values))));
    }
    static INLINE Floats finish(Ints sum, const Piece &piece) {
        return to_floats(add_pairs(sum, splat(load<int32_t>(piece.step_twice))));
    }
};

// AVX2, eight bits: products of whole bytes would saturate, so both sides have 16 bits.
// That is fine enough for one step to serve all of a token's activations.
struct ShortProducts {
    static constexpr int STEPS = 16;
    static constexpr float RANGE = INT16_MAX;

    struct Piece {
        // Each four stand as 0 2 1 3, to meet a quad's even bytes and then its odd ones.
        int16_t values[32];
    };

    static INLINE void round(const float *values, float factor, Piece &piece) {
        for (int i = 0; i < 32; i += 16) {
            const auto rounded = [&](int at) { return _mm256_cvtps_epi32(load<Floats>(values + at) * factor); };
            const __m256i in_order = _mm256_permute4x64_epi64(_mm256_packs_epi32(rounded(i), rounded(i + 8)), 0xd8);
            store(piece.values + i, _mm256_shufflehi_epi16(_mm256_shufflelo_epi16(in_order, 0xd8), 0xd8));
        }
    }
    static INLINE Ints operand(Words quad, int odd) { return Ints(Shorts(odd ? quad : quad << 8) >> 8); }
    static INLINE Ints start(const Piece &, int) { return Ints{}; }
    static INLINE Ints add(Ints sum, Ints weights, Ints values) { return sum + add_pairs(weights, values); }
    static INLINE Floats finish(Ints sum, const Piece &) { return to_floats(sum); }
};

template <class Code>
using Dot = std::conditional_t<Code::BITS == 8, ShortProducts, ShortSums<Code>>;

#endif
