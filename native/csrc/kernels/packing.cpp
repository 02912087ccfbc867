#include "packing.h"

#include <algorithm>

namespace {

// Calls `move(packed, plain, Field{})` with the offsets of each field of the first `n_rows` rows of a band.
template <class Move>
void for_each_field(const ggml_tensor *weights, int n_rows, Move move) {
    const auto [halves, words, halves_first] = matrix_kernel(weights->type)->layout;
    const size_t block_bytes = 2 * halves + 4 * words, row_bytes = ggml_row_size(weights->type, weights->ne[0]);
    const auto fields = [&](size_t packed, size_t plain, int count, auto field) {
        for (int i = 0; i < count; ++i, packed += BAND * sizeof field, plain += sizeof field) {
            for (int row = 0; row < n_rows; ++row) move(packed + row * sizeof field, plain + row * row_bytes, field);
        }
    };
    for (size_t block = 0; block < row_bytes; block += block_bytes) {
        fields(BAND * block, block + (halves_first ? 0 : 4 * words), halves, uint16_t{});
        fields(BAND * (block + 2 * halves), block + (halves_first ? 2 * halves : 0), words, uint32_t{});
    }
}

}  // namespace

void pack(ggml_tensor *weights, const void *rows) {
    char *band = static_cast<char *>(weights->data);
    const char *plain = static_cast<const char *>(rows);
    for (int64_t matrix = 0; matrix < weights->ne[2]; ++matrix) {
        for (int64_t first = 0; first < weights->ne[1]; first += BAND) {
            const int n_rows = std::min<int64_t>(BAND, weights->ne[1] - first);
            if (n_rows < BAND) std::memset(band, 0, band_bytes(weights));
            for_each_field(weights, n_rows, [=](size_t to, size_t from, auto field) {
                std::memcpy(band + to, plain + from, sizeof field);
            });
            band += band_bytes(weights);
            plain += n_rows * weights->nb[1];
        }
    }
}

void unpack_row(const ggml_tensor *weights, int64_t row, void *to) {
    const int64_t matrix = row / weights->ne[1], inside = row % weights->ne[1];
    const char *band = static_cast<const char *>(weights->data) + matrix * matrix_bytes(weights) +
                       inside / BAND * band_bytes(weights);
    for_each_field(weights, 1, [=](size_t packed, size_t plain, auto field) {
        std::memcpy(static_cast<char *>(to) + plain, band + packed + inside % BAND * sizeof field, sizeof field);
    });
}
