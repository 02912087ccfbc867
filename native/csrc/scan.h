// The passes that read a whole row of logits, vectorized for the CPU that runs them.
// A block is 32 logits, which one word of the mask covers; a NULL mask allows every token.
#pragma once
#include <cstdint>

namespace scan {

constexpr int BLOCK = 32;

// Writes each block's largest allowed logit. Returns false if an allowed logit is NaN.
bool block_maxima(const float *logits, const uint32_t *mask, int32_t count, float *maxima);

// Returns the sum of exp(logit - peak) over the allowed tokens, and writes each term to `weights`,
// which is NULL or has room for whole blocks.
double weigh(const float *logits, const uint32_t *mask, int32_t count, float peak, float *weights);

// Writes a mask of the allowed tokens at or above `floor`, reading only the blocks whose maxima reach it.
void reaching(const float *logits, const uint32_t *mask, int32_t count, const float *maxima, float floor, uint32_t *words);

// Chooses AVX2 where the CPU has it and `portable` is false. Returns the name of the choice.
const char *select(bool portable);

}  // namespace scan
