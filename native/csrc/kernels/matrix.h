// The product of one band of a packed matrix with a group of tokens, for each type of weight.
#pragma once
#include "ggml.h"
#include "simd.h"

// Each broadcast of activations meets two vectors of rows.
constexpr int SIDES = 2, BAND = SIDES * LANES;
// Their sums stay in the first cache, and their activations stream past the band.
constexpr int MOST_IN_GROUP = 96;
constexpr int PIECE = 32;

using BandSums = Floats[SIDES];

// One of ggml's blocks, as 16-bit fields and 32-bit words.
struct BlockLayout {
    int halves, words;
    bool halves_first;
};

struct MatrixKernel {
    BlockLayout layout;
    size_t piece_bytes;
    // Rounds a token's activations into every `stride`th piece. Returns the factor for its sums.
    float (*round)(const float *values, int64_t n_pieces, void *pieces, int stride);
    // `pieces` holds each token's first piece, then each token's second, and so on.
    void (*multiply)(const void *band, int64_t n_pieces, const void *pieces, int n_tokens, BandSums *sums);
};

// Null for a type that is left to ggml.
const MatrixKernel *matrix_kernel(ggml_type type);
