// Moves a tensor's rows into bands, as formats.h describes them, and back. A matrix's last band is filled with zeros.
#pragma once
#include "matrix.h"

inline size_t band_bytes(const ggml_tensor *weights) { return BAND * ggml_row_size(weights->type, weights->ne[0]); }
inline int64_t bands_in_matrix(const ggml_tensor *weights) { return divide_up(weights->ne[1], BAND); }
inline size_t matrix_bytes(const ggml_tensor *weights) { return bands_in_matrix(weights) * band_bytes(weights); }
inline size_t packed_bytes(const ggml_tensor *weights) { return weights->ne[2] * matrix_bytes(weights); }

void pack(ggml_tensor *weights, const void *rows);
// Writes a row as ggml stores it. Rows count on through the matrices.
void unpack_row(const ggml_tensor *weights, int64_t row, void *to);
