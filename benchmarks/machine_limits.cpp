// Prints what two threads can do at most: bytes read from memory, and products of bytes, in a second.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <thread>
#include <vector>

#include "../native/csrc/kernels/simd.h"

template <class Work>
double best_seconds(Work work) {
    double best = 1e9;
    for (int round = 0; round < 9; ++round) {
        const auto began = std::chrono::steady_clock::now();
        std::thread other(work, 1);
        work(0);
        other.join();
        best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
    }
    return best;
}

// AVX2 needs a second instruction to add the products up, which this leaves out.
INLINE Ints multiply(Ints sum, Ints bytes) {
#if defined(__AVX512VNNI__)
    return Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(bytes), __m512i(bytes)));
#elif defined(__AVXVNNI__)
    return Ints(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(bytes), __m256i(bytes)));
#elif defined(__AVX2__)
    return Ints(_mm256_maddubs_epi16(__m256i(sum), __m256i(bytes)));
#else
    return vdotq_s32(sum, int8x16_t(bytes), int8x16_t(bytes));
#endif
}

int main() {
    constexpr size_t SHARE = size_t(1) << 29, AHEAD = 2048, REPEATS = 10'000'000, CHAINS = 14;
    const std::vector<char> memory(2 * SHARE + AHEAD, 1);
    const double reading = best_seconds([&](int thread) {
        Ints sum = {};
        for (const char *at = &memory[thread * SHARE], *end = at + SHARE; at < end; at += CACHE_LINE) {
            __builtin_prefetch(at + AHEAD);
            sum += load<Ints>(at);
        }
        asm volatile("" ::"m"(sum));
    });
    const double multiplying = best_seconds([&](int thread) {
        Ints sums[CHAINS];
        UNROLLED for (size_t i = 0; i < CHAINS; ++i) sums[i] = splat(int32_t(i));
        for (size_t repeat = 0; repeat < REPEATS; ++repeat) {
            UNROLLED for (size_t i = 0; i < CHAINS; ++i) settle(sums[i] = multiply(sums[i], splat(thread)));
        }
        UNROLLED for (size_t i = 0; i < CHAINS; ++i) asm volatile("" ::"r"(sums[i][0]));
    });
    std::printf("%g %g\n", 2 * SHARE / reading, 2.0 * REPEATS * CHAINS * sizeof(Ints) / multiplying);
}
