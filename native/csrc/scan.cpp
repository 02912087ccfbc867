#include "scan.h"

#include <algorithm>
#include <cmath>

#define INLINE inline __attribute__((always_inline))
#pragma GCC diagnostic ignored "-Wpsabi"

namespace scan {
namespace {

// A row as whole blocks: the last is a padded copy, so that no load reads past the row's end.
struct Blocks {
    const float *row;
    const uint32_t *mask;
    int32_t count;
    uint32_t last_word = 0;
    float last[BLOCK] = {};

    Blocks(const float *row, const uint32_t *mask, int32_t length) : row(row), mask(mask), count((length + BLOCK - 1) / BLOCK) {
        if (!count) return;
        std::copy(row + (count - 1) * BLOCK, row + length, last);
        last_word = (mask ? mask[count - 1] : ~0u) & ~0u >> (count * BLOCK - length);
    }

    INLINE const float *logits(int32_t block) const { return block == count - 1 ? last : row + block * BLOCK; }
    INLINE uint32_t word(int32_t block) const { return block == count - 1 ? last_word : mask ? mask[block] : ~0u; }
};

// Written once in the compiler's vector types: 8 lanes become AVX2, and 4 become NEON, SSE2 or scalar code.
template <int LANES>
struct Vectors {
    typedef float Floats __attribute__((vector_size(4 * LANES)));
    typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
};

template <int LANES>
struct Kernels {
    using Floats = typename Vectors<LANES>::Floats;
    using Ints = typename Vectors<LANES>::Ints;
    static constexpr int VECTORS = BLOCK / LANES;

    static INLINE Floats splat(float value) { return Floats{} + value; }

    // A packed struct makes the compiler use one unaligned move, where memcpy goes through the stack in halves.
    struct __attribute__((packed, may_alias)) Unaligned { Floats values; };

    static INLINE Ints bits_of(int i) {
        Ints bits;
        for (int lane = 0; lane < LANES; ++lane) bits[lane] = int32_t(1u << (i * LANES + lane));
        return bits;
    }

    // The i-th vector of a block, with -inf in place of each token that `word` does not allow.
    static INLINE Floats load(const float *block, uint32_t word, int i) {
        const Floats values = reinterpret_cast<const Unaligned *>(block)[i].values;
        return (bits_of(i) & int32_t(word)) == 0 ? splat(-INFINITY) : values;
    }

    static INLINE float largest(Floats values) {
        float lanes[LANES];
        for (int lane = 0; lane < LANES; ++lane) lanes[lane] = values[lane];
        for (int half = LANES / 2; half > 0; half /= 2) {
            for (int lane = 0; lane < half; ++lane) lanes[lane] = std::max(lanes[lane], lanes[lane + half]);
        }
        return lanes[0];
    }

    // exp(x) for x <= 0, as 2^n times a Taylor polynomial; exactly 0 below -80.
    static INLINE Floats exponential(Floats x) {
        const Floats rounder = splat(12582912.0f + 127);
        const Floats shifted = x * 1.44269504f + rounder;
        const Floats n = shifted - rounder;
        const Floats r = x - n * 0.693359375f + n * 2.12194440e-4f;
        const Floats r2 = r * r;
        // Grouped in pairs, the terms do not wait for one another.
        const Floats high = (r * (1.0f / 120) + 1.0f / 24) + r2 * (1.0f / 720);
        const Floats series = (r + 1.0f) + r2 * ((r * (1.0f / 6) + 0.5f) + r2 * high);
        // The low bits of `shifted` are n, and the rounder adds the exponent's bias of 127.
        const Ints scale = (Ints)shifted << 23;
        return x < -80.0f ? Floats{} : series * (Floats)scale;
    }

    static INLINE bool block_maxima(const Blocks &row, float *maxima) {
        Ints nans = {};
        for (int32_t block = 0; block < row.count; ++block) {
            Floats best = splat(-INFINITY);
            if (const uint32_t word = row.word(block)) {
                for (int i = 0; i < VECTORS; ++i) {
                    const Floats values = load(row.logits(block), word, i);
                    nans |= values != values;
                    best = values > best ? values : best;
                }
            }
            maxima[block] = largest(best);
        }
        for (int lane = 0; lane < LANES; ++lane) if (nans[lane]) return false;
        return true;
    }

    static INLINE void reaching(const Blocks &row, const float *maxima, float floor, uint32_t *words) {
        for (int32_t block = 0; block < row.count; ++block) {
            words[block] = 0;
            if (maxima[block] < floor) continue;
            Ints found = {};
            for (int i = 0; i < VECTORS; ++i) found |= (load(row.logits(block), ~0u, i) >= floor) & bits_of(i);
            uint32_t word = 0;
            for (int lane = 0; lane < LANES; ++lane) word |= found[lane];
            words[block] = word & row.word(block);
        }
    }

    static INLINE Floats weigh_block(const float *logits, uint32_t word, float peak, float *weights) {
        Floats sum = {};
#pragma GCC unroll 8
        for (int i = 0; i < VECTORS; ++i) {
            const Floats weight = exponential(load(logits, word, i) - peak);
            if (weights) reinterpret_cast<Unaligned *>(weights)[i].values = weight;
            sum += weight;
        }
        return sum;
    }

    static INLINE double weigh(const Blocks &row, float peak, float *weights) {
        // Single precision would lose the tail once the sum is large.
        double sums[LANES] = {};
        for (int32_t block = 0; block < row.count; ++block) {
            const uint32_t word = row.word(block);
            if (!word) continue;
            float *out = weights ? weights + block * BLOCK : nullptr;
            // With a constant word the compiler leaves the masking out.
            const Floats sum = word == ~0u ? weigh_block(row.logits(block), ~0u, peak, out)
                                           : weigh_block(row.logits(block), word, peak, out);
            for (int lane = 0; lane < LANES; ++lane) sums[lane] += sum[lane];
        }
        double total = 0;
        for (double sum : sums) total += sum;
        return total;
    }
};

#if defined(__x86_64__)
#define WIDE __attribute__((target("avx2,fma")))
bool cpu_is_wide() { __builtin_cpu_init(); return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
#else
#define WIDE
bool cpu_is_wide() { return false; }
#endif

bool wide = cpu_is_wide();

WIDE bool wide_block_maxima(const Blocks &row, float *maxima) { return Kernels<8>::block_maxima(row, maxima); }

WIDE void wide_reaching(const Blocks &row, const float *maxima, float floor, uint32_t *words) {
    Kernels<8>::reaching(row, maxima, floor, words);
}

WIDE double wide_weigh(const Blocks &row, float peak, float *weights) { return Kernels<8>::weigh(row, peak, weights); }

}  // namespace

bool block_maxima(const float *logits, const uint32_t *mask, int32_t count, float *maxima) {
    const Blocks row(logits, mask, count);
    return wide ? wide_block_maxima(row, maxima) : Kernels<4>::block_maxima(row, maxima);
}

void reaching(const float *logits, const uint32_t *mask, int32_t count, const float *maxima, float floor, uint32_t *words) {
    const Blocks row(logits, mask, count);
    wide ? wide_reaching(row, maxima, floor, words) : Kernels<4>::reaching(row, maxima, floor, words);
}

double weigh(const float *logits, const uint32_t *mask, int32_t count, float peak, float *weights) {
    const Blocks row(logits, mask, count);
    return wide ? wide_weigh(row, peak, weights) : Kernels<4>::weigh(row, peak, weights);
}

const char *select(bool portable) {
    wide = !portable && cpu_is_wide();
#if defined(__ARM_NEON)
    return "neon";
#else
    return wide ? "avx2" : "portable";
#endif
}

}  // namespace scan
