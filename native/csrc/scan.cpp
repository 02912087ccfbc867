#include "scan.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#define INLINE inline __attribute__((always_inline))
#pragma GCC diagnostic ignored "-Wpsabi"

namespace scan {
namespace {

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

    // Loads one block, with -inf in place of each token that is not allowed. False if none is.
    static INLINE bool load(const float *logits, const uint32_t *mask, int32_t count, int32_t block, Floats *out) {
        uint32_t word = mask ? mask[block] : ~0u;
        const float *source = logits + block * BLOCK;
        float padded[BLOCK];
        if (const int32_t left = count - block * BLOCK; left < BLOCK) {
            word &= (1u << left) - 1;
            std::fill(std::copy(source, source + left, padded), padded + BLOCK, 0.0f);
            source = padded;
        }
        if (!word) return false;
        Ints bits;
        for (int lane = 0; lane < LANES; ++lane) bits[lane] = 1 << lane;
        for (int i = 0; i < VECTORS; ++i) std::memcpy(out + i, source + i * LANES, sizeof(Floats));
        if (word == ~0u) return true;
        for (int i = 0; i < VECTORS; ++i) {
            out[i] = (bits & int32_t(word >> (i * LANES))) == 0 ? splat(-INFINITY) : out[i];
        }
        return true;
    }

    // exp(x) for x <= 0, as 2^n times a Taylor polynomial; exactly 0 below -80.
    static INLINE Floats exponential(Floats x) {
        const Floats rounder = splat(12582912.0f);
        const Floats shifted = x * 1.44269504f + rounder;
        const Floats n = shifted - rounder;
        const Floats r = x - n * 0.693359375f + n * 2.12194440e-4f;
        Floats series = splat(1.0f / 720);
        for (float coefficient : {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f}) series = series * r + coefficient;
        const Ints scale = (((Ints)shifted + 127) & 255) << 23;
        return x < -80.0f ? Floats{} : series * (Floats)scale;
    }

    static INLINE bool block_maxima(const float *logits, const uint32_t *mask, int32_t count, float *maxima) {
        Ints nans = {};
        for (int32_t block = 0; block * BLOCK < count; ++block) {
            Floats values[VECTORS];
            float peak = -INFINITY;
            if (load(logits, mask, count, block, values)) {
                Floats best = values[0];
                for (int i = 0; i < VECTORS; ++i) {
                    nans |= values[i] != values[i];
                    best = values[i] > best ? values[i] : best;
                }
                for (int lane = 0; lane < LANES; ++lane) peak = best[lane] > peak ? best[lane] : peak;
            }
            maxima[block] = peak;
        }
        for (int lane = 0; lane < LANES; ++lane) if (nans[lane]) return false;
        return true;
    }

    static INLINE double weigh(const float *logits, const uint32_t *mask, int32_t count, float peak, float *weights) {
        double sums[LANES] = {};
        for (int32_t block = 0; block * BLOCK < count; ++block) {
            Floats values[VECTORS];
            const bool any = load(logits, mask, count, block, values);
            for (int i = 0; i < VECTORS; ++i) {
                const Floats weight = any ? exponential(values[i] - peak) : Floats{};
                std::memcpy(weights + block * BLOCK + i * LANES, &weight, sizeof(Floats));
                for (int lane = 0; lane < LANES; ++lane) sums[lane] += weight[lane];
            }
        }
        double total = 0;
        for (int lane = 0; lane < LANES; ++lane) total += sums[lane];
        return total;
    }
};

#if defined(__x86_64__)
#define WIDE __attribute__((target("avx2")))
bool cpu_is_wide() { __builtin_cpu_init(); return __builtin_cpu_supports("avx2"); }
#else
#define WIDE
bool cpu_is_wide() { return false; }
#endif

bool wide = cpu_is_wide();

WIDE bool wide_block_maxima(const float *logits, const uint32_t *mask, int32_t count, float *maxima) {
    return Kernels<8>::block_maxima(logits, mask, count, maxima);
}

WIDE double wide_weigh(const float *logits, const uint32_t *mask, int32_t count, float peak, float *weights) {
    return Kernels<8>::weigh(logits, mask, count, peak, weights);
}

}  // namespace

bool block_maxima(const float *logits, const uint32_t *mask, int32_t count, float *maxima) {
    return (wide ? wide_block_maxima : Kernels<4>::block_maxima)(logits, mask, count, maxima);
}

double weigh(const float *logits, const uint32_t *mask, int32_t count, float peak, float *weights) {
    return (wide ? wide_weigh : Kernels<4>::weigh)(logits, mask, count, peak, weights);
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
