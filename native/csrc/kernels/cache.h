// Reads one head's keys or values from llama.cpp's cache, as floats.
#pragma once
#include <cmath>

#include "floats.h"
#include "ggml.h"

// A panel is this many columns of the attention mask.
constexpr int CELLS = 32;

class CachedHead {
public:
    CachedHead() = default;
    // Column i is the cell `cells[i]`, or without a list the cell i.
    CachedHead(const ggml_tensor *cache, const char *head, const int32_t *cells, int n_columns)
        : head(head), cells(cells), n_columns(n_columns), width(cache->ne[0]), stride(cache->nb[1]),
          is_plain(cache->type == GGML_TYPE_F16 && width % STRIP == 0),
          to_floats(ggml_get_type_traits(cache->type)->to_float) {}

    // Brings one of `n_shares` of the cells into the CPU's caches, each with the heads that follow this one.
    // Memory delivers a run of whole cells at twice the rate of one head's part of each.
    void warm(size_t bytes, int share, int n_shares) const {
        int64_t count = n_columns;
        while (count && !cell_at(count - 1)) --count;
        for (int column = count * share / n_shares; column < count * (share + 1) / n_shares; ++column) {
            const char *cell = cell_at(column);
            for (size_t at = 0; cell && at < bytes; at += CACHE_LINE) {
                __builtin_prefetch(cell + at + 4096, 0, 2);
                // A CPU may drop a prefetch, but not a load.
                (void)*static_cast<const volatile char *>(cell + at);
            }
        }
    }

    // A row for each cell.
    void read(int panel, Matrix to) const {
        for (int i = 0; i < CELLS; ++i) read_cell(cell_at(panel * CELLS + i), to.row(i), to.stride);
    }

    // The largest magnitude in each cell, or infinity if anything in it is not finite.
    void measure(int panel, float *magnitudes, Matrix spare) const {
        Floats by_cell[CELLS];
        for (int i = 0; i < CELLS; ++i) {
            const char *cell = cell_at(panel * CELLS + i);
            if (cell && is_plain) {
                by_cell[i] = largest_halves(cell);
            } else {
                read_cell(cell, spare.data, spare.stride);
                by_cell[i] = splat(largest_magnitude(spare.data, width));
            }
        }
        float by_lane[LANES][CELLS];
        transpose({reinterpret_cast<float *>(by_cell), LANES}, CELLS, LANES, {*by_lane, CELLS});
        for (int i = 0; i < CELLS; ++i) {
            int32_t bits = 0;
            UNROLLED for (int lane = 0; lane < LANES; ++lane) bits = std::max(bits, load<int32_t>(&by_lane[lane][i]));
            store(magnitudes + i, std::min(bits, INFINITE_BITS));
        }
    }

private:
    static constexpr int32_t INFINITE_BITS = 0x7f800000;

    const char *head;
    const int32_t *cells;
    int n_columns, width;
    size_t stride;
    bool is_plain;
    ggml_to_float_t to_floats;

    // Null for a column that only pads the list.
    INLINE const char *cell_at(int column) const {
        if (column >= n_columns) return nullptr;
        const int32_t cell = cells ? cells[column] : column;
        return cell < 0 ? nullptr : head + cell * stride;
    }

    INLINE void read_cell(const char *cell, float *row, int padded_width) const {
        if (cell && is_plain) {
            for (int at = 0, end = width; at < end; at += STRIP) {
                store(row + at, load_halves(cell + 2 * at));
                store(row + at + LANES, load_halves(cell + 2 * (at + LANES)));
            }
            return;
        }
        std::fill_n(row, padded_width, 0.0f);
        if (cell) to_floats(cell, row, width);
    }

    // Magnitudes of 16-bit floats are in the order of their bits. One of the result's lanes has the largest.
    INLINE Floats largest_halves(const char *cell) const {
        typedef int16_t Bits __attribute__((vector_size(2 * LANES)));
        Bits largest = {};
        for (int at = 0; at < width; at += STRIP) {
            UNROLLED for (const int half : {0, LANES}) {
                const Bits bits = load<Bits>(cell + 2 * (at + half)) & INT16_MAX;
                largest = bits > largest ? bits : largest;
            }
        }
        return load_halves(&largest);
    }
};
