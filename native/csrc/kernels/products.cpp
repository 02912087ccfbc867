// Products with packed weights: which tokens meet which matrix, and which thread takes which bands.
#include <algorithm>
#include <numeric>

#include "operations.h"
#include "packing.h"

namespace {

// A token's activations and the place of its result. With experts, a token has one for each.
struct Column {
    const float *input;
    float *output;
};

// Columns that meet the same matrix.
struct Group {
    int32_t matrix, first, count;
};

struct Scratch {
    // Shared by the threads.
    std::atomic<int64_t> *next_band;
    float *factors;
    char *pieces;
    // Each thread makes the same plan for itself, which is quicker than waiting for one.
    Column *columns = nullptr;
    Group *groups = nullptr;
    int32_t *ends = nullptr;

    Scratch(Arena &arena, const ggml_tensor *node, int thread) {
        const ggml_tensor *weights = node->src[0];
        const int64_t n_columns = ggml_nrows(node), n_matrices = weights->ne[2];
        next_band = arena.take<std::atomic<int64_t>>(1);
        factors = arena.take<float>(n_columns);
        pieces = arena.take<char>(n_columns * weights->ne[0] / PIECE * matrix_kernel(weights->type)->piece_bytes);
        for (int each = 0; each <= thread; ++each) {
            columns = arena.take<Column>(n_columns);
            groups = arena.take<Group>(n_matrices + n_columns / MOST_IN_GROUP);
            ends = arena.take<int32_t>(n_matrices + 1);
        }
    }
};

// Both list the columns by matrix, and set where each matrix's columns end.
void list_dense_columns(const ggml_tensor *node, Column *columns, int32_t *ends) {
    for (int64_t i3 = 0; i3 < node->ne[3]; ++i3) {
        for (int64_t i2 = 0; i2 < node->ne[2]; ++i2) {
            for (int64_t i1 = 0; i1 < node->ne[1]; ++i1) {
                *columns++ = {element<float>(node->src[1], i1, i2, i3), element<float>(node, i1, i2, i3)};
            }
        }
    }
    ends[0] = ggml_nrows(node);
}

void list_expert_columns(const ggml_tensor *node, Column *columns, int32_t *ends, bool clears) {
    const ggml_tensor *inputs = node->src[1], *choices = node->src[2];
    const int64_t n_experts = node->src[0]->ne[2];
    const auto for_each_choice = [&](auto call) {
        for (int64_t token = 0; token < choices->ne[1]; ++token) {
            for (int64_t i = 0; i < choices->ne[0]; ++i) {
                const int32_t expert = load<int32_t>(element<char>(choices, token) + i * choices->nb[0]);
                const float *input = element<float>(inputs, i % inputs->ne[1], token);
                call(expert, 0 <= expert && expert < n_experts, Column{input, element<float>(node, i, token)});
            }
        }
    };
    std::fill_n(ends, n_experts + 1, 0);
    for_each_choice([&](int32_t expert, bool exists, Column) {
        if (exists) ++ends[expert + 1];
    });
    std::partial_sum(ends, ends + n_experts, ends);
    for_each_choice([&](int32_t expert, bool exists, Column column) {
        if (exists) columns[ends[expert]++] = column;
        // ggml takes -1 for no expert.
        if (!exists && clears) std::fill_n(column.output, node->ne[0], 0.0f);
    });
}

int list_groups(const int32_t *ends, int n_matrices, Group *groups) {
    int n_groups = 0;
    for (int32_t matrix = 0, first = 0; matrix < n_matrices; ++matrix) {
        for (int left = divide_up(ends[matrix] - first, MOST_IN_GROUP); left > 0; --left) {
            const int32_t count = divide_up(ends[matrix] - first, left);
            groups[n_groups++] = {matrix, first, count};
            first += count;
        }
    }
    return n_groups;
}

// Claims long stretches first, which prefetch well, and short ones at the end, so that all threads finish together.
bool claim(std::atomic<int64_t> &next, int64_t total, int n_threads, int64_t &first, int64_t &end) {
    const int64_t least = divide_up(total, 16 * n_threads);
    first = next.load(std::memory_order_relaxed);
    do {
        if (first >= total) return false;
        end = std::min(total, first + std::max(least, (total - first) / (2 * n_threads)));
    } while (!next.compare_exchange_weak(first, end, std::memory_order_relaxed));
    return true;
}

void prefetch_outputs(const Column *columns, int count, int64_t row) {
    for (int i = 0; i < count; ++i) {
        for (int at = 0; at < BAND; at += CACHE_LINE / sizeof(float)) {
            __builtin_prefetch(columns[i].output + row + at, 1, 2);
        }
    }
}

void write_band(const BandSums &sums, float factor, float *output, int64_t rows_left) {
    BandSums scaled;
    for (int side = 0; side < SIDES; ++side) scaled[side] = sums[side] * factor;
    if (rows_left < BAND) {
        std::memcpy(output, scaled, rows_left * sizeof(float));
    } else {
        for (int side = 0; side < SIDES; ++side) store(output + side * LANES, scaled[side]);
    }
}

void multiply(const ggml_tensor *node, const Thread &thread) {
    const ggml_tensor *weights = node->src[0];
    const MatrixKernel &kernel = *matrix_kernel(weights->type);
    Arena arena(thread.scratch);
    const Scratch scratch(arena, node, thread.index);
    if (node->op == GGML_OP_MUL_MAT_ID) {
        list_expert_columns(node, scratch.columns, scratch.ends, thread.index == 0);
    } else {
        list_dense_columns(node, scratch.columns, scratch.ends);
    }
    const int n_groups = list_groups(scratch.ends, weights->ne[2], scratch.groups);
    const int64_t n_pieces = weights->ne[0] / PIECE, n_columns = scratch.ends[weights->ne[2] - 1];
    const auto pieces_of = [&](Group group) { return scratch.pieces + group.first * n_pieces * kernel.piece_bytes; };

    const Group *group = scratch.groups;
    for (int64_t i = n_columns * thread.index / thread.count; i < n_columns * (thread.index + 1) / thread.count; ++i) {
        while (i >= group->first + group->count) ++group;
        char *pieces = pieces_of(*group) + (i - group->first) * kernel.piece_bytes;
        scratch.factors[i] = kernel.round(scratch.columns[i].input, n_pieces, pieces, group->count);
    }
    if (thread.index == 0) scratch.next_band->store(0, std::memory_order_relaxed);
    thread.wait_for_all();

    const int64_t n_bands = bands_in_matrix(weights), bytes = band_bytes(weights);
    BandSums sums[MOST_IN_GROUP];
    for (int64_t job, end; claim(*scratch.next_band, n_groups * n_bands, thread.count, job, end);) {
        for (; job < end; ++job) {
            const Group group = scratch.groups[job / n_bands];
            const int64_t band = job % n_bands, row = band * BAND;
            const char *packed = static_cast<const char *>(weights->data) + (group.matrix * n_bands + band) * bytes;
            prefetch_outputs(scratch.columns + group.first, group.count, row);
            kernel.multiply(packed, n_pieces, pieces_of(group), group.count, sums);
            for (int i = 0, column = group.first; i < group.count; ++i, ++column) {
                write_band(sums[i], scratch.factors[column], scratch.columns[column].output + row, node->ne[0] - row);
            }
        }
    }
}

size_t product_scratch(const ggml_tensor *node, int n_threads) {
    Arena arena;
    Scratch(arena, node, n_threads - 1);
    return arena.bytes();
}

size_t lookup_scratch(const ggml_tensor *node, int n_threads) {
    return n_threads * round_up(node->src[0]->nb[1], CACHE_LINE);
}

// Where the output head is the embedding too, this lets one copy serve both.
void look_up_rows(const ggml_tensor *node, const Thread &thread) {
    const ggml_tensor *weights = node->src[0], *ids = node->src[1];
    char *plain = static_cast<char *>(thread.scratch) + lookup_scratch(node, thread.index);
    for (int64_t i = thread.index; i < ids->ne[0]; i += thread.count) {
        const int32_t row = load<int32_t>(element<char>(ids, 0) + i * ids->nb[0]);
        GGML_ASSERT(0 <= row && row < weights->ne[1]);
        unpack_row(weights, row, plain);
        ggml_get_type_traits(weights->type)->to_float(plain, element<float>(node, i), weights->ne[0]);
    }
}

}  // namespace

const Operation PRODUCT = {product_scratch, multiply}, ROW_LOOKUP = {lookup_scratch, look_up_rows};
