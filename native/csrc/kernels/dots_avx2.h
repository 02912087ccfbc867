// The dot of dots.h for AVX2, which adds two products of bytes to each 16-bit half of a lane.
// The halves are joined by a multiplication of integers. So a step that is a whole number costs nothing,
// and each half can have its own.
#pragma once
#include <algorithm>
#include <numeric>
#include <type_traits>

#include "simd.h"

INLINE Ints add_to_halves(Ints halves, Ints weights, Ints values) {
    typedef uint16_t Shorts __attribute__((vector_size(4 * LANES)));
    return Ints(Shorts(halves) + Shorts(_mm256_maddubs_epi16(__m256i(weights), __m256i(values))));
}

INLINE Ints splat_at(const void *word) { return splat(load<int32_t>(word)); }

INLINE Ints join_halves(Ints halves, const int16_t *steps) {
    return Ints(_mm256_madd_epi16(__m256i(halves), __m256i(splat_at(steps))));
}

INLINE Floats whole_steps(Floats wanted, float most) {
    return _mm256_min_ps(larger(_mm256_ceil_ps(wanted), splat(1.0f)), splat(most));
}

INLINE Ints rounded(Floats values) { return Ints(_mm256_cvtps_epi32(values)); }

INLINE void store_bytes(int8_t *to, const Ints (&whole)[4]) {
    const auto shorts = [&](int i) { return _mm256_packs_epi32(__m256i(whole[i]), __m256i(whole[i + 1])); };
    const __m256i quads = _mm256_packs_epi16(shorts(0), shorts(2));
    store(to, _mm256_permutevar8x32_epi32(quads, __m256i(Ints{0, 4, 1, 5, 2, 6, 3, 7})));
}

// For weights of up to six bits. The halves may wrap on the way, but a whole run's result fits in them.
template <class Code>
struct NarrowDot {
    static_assert(std::max(Code::ZERO, (1 << Code::BITS) - 1 - Code::ZERO) * 127 * 16 / Code::RUNS <= INT16_MAX);
    static constexpr int QUADS = 1, TILE = 6;
    static constexpr float RANGE = 127.0f * INT16_MAX;

    struct Piece {
        int8_t values[32];
        uint16_t starts[2][2];
        int16_t steps[2];
        float total;
    };

    static INLINE void round(const float *values, float factor, Piece &piece) {
        Floats scaled[4], largest = {};
        UNROLLED for (int i = 0; i < 4; ++i) {
            scaled[i] = load<Floats>(values + 8 * i) * factor;
            largest = larger(magnitude(scaled[i]), largest);
        }
        // The lanes 0 1 4 5 go to one half, and 2 3 6 7 to the other.
        largest = larger(largest, _mm256_permute_ps(largest, 0xb1));
        largest = larger(largest, _mm256_permute2f128_ps(largest, largest, 1));
        const Floats steps = whole_steps(largest * (1 / 127.0f), INT16_MAX);
        Ints whole[4];
        UNROLLED for (int i = 0; i < 4; ++i) whole[i] = rounded(scaled[i] * (1 / steps));
        store_bytes(piece.values, whole);

        // For each 16 activations and each half, the sum of the bytes.
        const __m256i pairs = _mm256_hadd_epi32(__m256i(whole[0] + whole[1]), __m256i(whole[2] + whole[3]));
        int32_t sums[2][2], total = 0;
        store(sums, _mm_add_epi32(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1)));
        UNROLLED for (int half = 0; half < 2; ++half) {
            const int32_t both = sums[0][half] + sums[1][half];
            piece.steps[half] = int16_t(steps[2 * half]);
            piece.starts[0][half] = -Code::ZERO * (Code::RUNS == 1 ? both : sums[0][half]);
            piece.starts[1][half] = -Code::ZERO * sums[1][half];
            total += both * piece.steps[half];
        }
        piece.total = total;
    }

    static INLINE Ints operand(Words quad) { return Ints(quad); }
    static INLINE Ints start(const Piece &piece, int run) { return Code::ZERO ? splat_at(piece.starts[run]) : Ints{}; }
    static INLINE Ints add(Ints sum, const Ints *weights, const Piece &piece, int first) {
        return add_to_halves(sum, *weights, splat_at(piece.values + 4 * first));
    }
    static INLINE Floats finish(Ints sum, const Piece &piece) { return to_floats(join_halves(sum, piece.steps)); }
};

// For weights of eight bits, where even two products could overflow. The four activations that two quads bring
// to a half get a step at which neither the positive nor the negative ones add up to more than 128.
struct WideDot {
    static constexpr int QUADS = 2, TILE = 4;
    // MOST_SUM leaves room for rounding. With larger steps, a piece's sum could overflow 32 bits.
    static constexpr float RANGE = 31 * 8191, MOST_SUM = 4 * 31, MOST_STEP = 8191;

    struct Piece {
        int8_t values[32];
        int16_t steps[8];
        int32_t start;
    };

    // Of each vector, the sums of its lanes 0 1 4 5 and 2 3 6 7.
    static INLINE Floats sums_by_half(const Floats (&values)[4]) {
        const __m256 low = _mm256_hadd_ps(values[0], values[1]), high = _mm256_hadd_ps(values[2], values[3]);
        return _mm256_permute2f128_ps(low, high, 0x20) + _mm256_permute2f128_ps(low, high, 0x31);
    }

    static INLINE void round(const float *values, float factor, Piece &piece) {
        Floats scaled[4], magnitudes[4], bytes[4];
        UNROLLED for (int i = 0; i < 4; ++i) {
            scaled[i] = load<Floats>(values + 8 * i) * factor;
            magnitudes[i] = magnitude(scaled[i]);
        }
        const Floats twice_the_larger_sum = sums_by_half(magnitudes) + magnitude(sums_by_half(scaled));
        const Floats steps = whole_steps(twice_the_larger_sum * (0.5f / MOST_SUM), MOST_STEP);
        Ints whole[4];
        UNROLLED for (int i = 0; i < 4; ++i) {
            const Floats inverse = _mm256_permutevar8x32_ps(1 / steps, __m256i(Ints{0, 0, 1, 1, 0, 0, 1, 1} + 2 * i));
            whole[i] = rounded(scaled[i] * inverse);
            bytes[i] = to_floats(whole[i]);
        }
        store_bytes(piece.values, whole);
        int32_t integers[8], totals[8];
        store(integers, truncated(steps));
        std::copy_n(integers, 8, piece.steps);
        store(totals, truncated(sums_by_half(bytes) * steps));
        piece.start = -128 * std::accumulate(totals, totals + 8, 0);
    }

    static INLINE Ints operand(Words quad) { return Ints(quad ^ 0x80808080u); }
    static INLINE Ints start(const Piece &piece, int) { return splat(piece.start); }
    static INLINE Ints add(Ints sum, const Ints *weights, const Piece &piece, int first) {
        Ints halves = {};
        UNROLLED for (int i = 0; i < QUADS; ++i) {
            halves = add_to_halves(halves, weights[i], splat_at(piece.values + 4 * (first + i)));
        }
        return Ints(Words(sum) + Words(join_halves(halves, piece.steps + first)));
    }
    static INLINE Floats finish(Ints sum, const Piece &) { return to_floats(sum); }
};

template <class Code>
using Dot = std::conditional_t<Code::BITS == 8, WideDot, NarrowDot<Code>>;
