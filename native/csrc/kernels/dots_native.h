// The dot of dots.h, for CPUs with one instruction that adds four products of bytes to each lane.
#pragma once
#include <algorithm>
#include <cmath>
#include <numeric>

#include "simd.h"

template <class Code>
struct Dot {
    static constexpr int QUADS = 1, TILE = REGISTERS == 16 ? 6 : 8;
    static constexpr float RANGE = 127;
#if defined(__ARM_FEATURE_DOTPROD)
    static constexpr int SHIFT = 0;
#else
    // x86 takes unsigned weights.
    static constexpr int SHIFT = Code::BITS == 8 ? 128 : 0;
#endif
    static constexpr int ZERO = Code::ZERO + SHIFT;

    struct Piece {
        int8_t values[32];
        int32_t starts[2];
        float step, total;
    };

    static INLINE void round(const float *values, float factor, Piece &piece) {
        piece.step = std::max(largest_magnitude(values, 32) * factor / RANGE, 1e-9f);
        const float inverse = 1 / piece.step;
        int32_t whole[32];
        for (int i = 0; i < 32; ++i) whole[i] = int32_t(std::nearbyint(values[i] * factor * inverse));
        std::copy_n(whole, 32, piece.values);
        const int32_t first = std::accumulate(whole, whole + 16, 0);
        const int32_t second = std::accumulate(whole + 16, whole + 32, 0);
        piece.starts[0] = -ZERO * (Code::RUNS == 1 ? first + second : first);
        piece.starts[1] = -ZERO * second;
        piece.total = (first + second) * piece.step;
    }

    static INLINE Ints operand(Words quad) { return Ints(quad ^ SHIFT * 0x01010101u); }
    static INLINE Ints start(const Piece &piece, int run) { return ZERO ? splat(piece.starts[run]) : Ints{}; }

    static INLINE Ints add(Ints sum, const Ints *weights, const Piece &piece, int first) {
        const Ints values = splat(load<int32_t>(piece.values + 4 * first));
#if defined(__AVX512VNNI__)
        return Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(*weights), __m512i(values)));
#elif defined(__AVXVNNI__)
        return Ints(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(*weights), __m256i(values)));
#else
        return vdotq_s32(sum, int8x16_t(*weights), int8x16_t(values));
#endif
    }

    static INLINE Floats finish(Ints sum, const Piece &piece) { return to_floats(sum) * piece.step; }
};
