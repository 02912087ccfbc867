// Attention whose result does not depend on the batch, or on where in the cache a sequence's cells lie.
//
// A score is one chain of multiply-adds, and a maximum has no order. The two sums over cells are made exact:
//  - The softmax's denominator is summed as integers.
//  - The weighted values are added to an anchor so large that the sum's exponent never changes. Each term is then
//    rounded to the same grid, whatever came before it. A weight's last bit is set, which rules out ties.
#include <algorithm>
#include <cmath>
#include <utility>

#include "cache.h"
#include "floats.h"
#include "operations.h"

namespace {

// A task with more rows converts the cache less often, but must keep a score for each row and cell.
constexpr int64_t MOST_ROWS = 96, LEAST_ROWS = 16, MOST_SCORES = 1 << 19;
// More would leave the CPU's caches again before they are used.
constexpr size_t MOST_WARMED = 4 << 20;
constexpr uint16_t MASKED = 0xfc00;
constexpr float WEIGHT_UNITS = 0x1p30f;

typedef uint64_t Totals __attribute__((vector_size(4 * LANES)));

// The operands, and how the work is cut into tasks. Each has some tokens, and some heads that share keys and values.
struct Plan {
    const ggml_tensor *node, *queries, *keys, *values, *mask, *sinks, *cell_lists;
    float scale, max_bias, softcap;
    int key_width, value_width, n_cells, n_panels, sharing;
    int heads_in_task, tokens_in_task, head_parts, token_parts;

    Plan(const ggml_tensor *node, int n_threads)
        : node(node), queries(node->src[0]), keys(node->src[1]), values(node->src[2]), mask(node->src[3]),
          sinks(node->src[4]), cell_lists(node->src[5]), scale(load<float>(node->op_params)),
          max_bias(load<float>(node->op_params + 1)), softcap(load<float>(node->op_params + 2)),
          key_width(keys->ne[0]), value_width(values->ne[0]), n_cells(cell_lists ? cell_lists->ne[0] : keys->ne[1]),
          n_panels(divide_up(n_cells, CELLS)), sharing(queries->ne[2] / keys->ne[2]) {
        const int64_t n_tokens = queries->ne[1], n_shared = keys->ne[2] * queries->ne[3];
        const int64_t rows = std::clamp(MOST_SCORES / n_cells, LEAST_ROWS, MOST_ROWS);
        const int64_t parts_to_fill = divide_up(n_threads, n_shared);
        token_parts = std::min(n_tokens, std::max(parts_to_fill, divide_up(n_tokens * sharing, rows)));
        tokens_in_task = divide_up(n_tokens, token_parts);
        token_parts = divide_up(n_tokens, tokens_in_task);
        heads_in_task = divide_up(sharing, std::max(divide_up(parts_to_fill, token_parts), divide_up(sharing, rows)));
        head_parts = divide_up(sharing, heads_in_task);
    }

    int64_t n_tasks() const { return int64_t(token_parts) * head_parts * keys->ne[2] * queries->ne[3]; }

    CachedHead head_in(const ggml_tensor *cache, int head, int slice) const {
        const char *start = element<char>(cache, 0, head, slice * cache->ne[3] / queries->ne[3]);
        return {cache, start, cell_lists ? element<int32_t>(cell_lists, slice) : nullptr, n_cells};
    }

    // ALiBi's factor on the mask.
    float slope(int head) const {
        if (max_bias <= 0) return 1;
        const int power = 1 << std::ilogb(float(queries->ne[2]));
        return std::exp2(-max_bias / power * (head < power ? head + 1 : head - power + 0.5f));
    }
};

// One head of one token.
struct Row {
    // The largest score, and the largest magnitude of a value, among the cells that the row sees.
    Floats top, bound;
    Totals total;
    const uint16_t *mask;
    float slope, anchor, factor;
};

// The rows from the first to the last that see any cell of a panel.
struct Span {
    int first, count;
};

// Three passes over the cells: the scores, their weights, and the weighted values.
class Task {
public:
    Task(const Plan &plan, Arena &arena) : plan(plan) {
        const int most_rows = plan.heads_in_task * plan.tokens_in_task;
        const auto matrix = [&](int64_t height, int64_t width) {
            return Matrix{arena.take<float>(height * width), width};
        };
        rows = arena.take<Row>(most_rows);
        spans = arena.take<Span>(plan.n_panels);
        queries = matrix(most_rows, plan.key_width);
        keys = matrix(CELLS, plan.key_width);
        keys_across = matrix(plan.key_width, CELLS);
        values = matrix(CELLS, round_up(plan.value_width, STRIP));
        sums = matrix(most_rows, values.stride);
        scores = matrix(int64_t(plan.n_panels) * most_rows, CELLS);
    }

    void run(int64_t index) {
        begin(index);
        for (int panel = 0; panel < plan.n_panels; ++panel) spans[panel] = rows_that_see(panel);
        for_each_panel(&Task::score);
        for (int row = 0; row < n_rows; ++row) set_top(row);
        for_each_panel(&Task::weigh);
        for (int row = 0; row < n_rows; ++row) set_anchor(row);
        for_each_panel(&Task::add_values);
        for (int row = 0; row < n_rows; ++row) write(row);
    }

private:
    const Plan &plan;
    Row *rows;
    Span *spans;
    Matrix queries, keys, keys_across, values, sums, scores;
    int slice, first_head, n_heads, first_token, n_rows;
    CachedHead cached_keys, cached_values;
    bool has_unfit_values;

    int head_of(int row) const { return first_head + row % n_heads; }
    int token_of(int row) const { return first_token + row / n_heads; }
    float sink_of(int row) const { return plan.sinks ? element<float>(plan.sinks, 0)[head_of(row)] : -INFINITY; }
    Matrix scores_of(int panel, int row) const { return scores.from(int64_t(panel) * n_rows + row, 0); }

    void for_each_panel(void (Task::*step)(int, Span)) {
        for (int panel = 0; panel < plan.n_panels; ++panel) {
            if (spans[panel].count) (this->*step)(panel, spans[panel]);
        }
    }

    void begin(int64_t index) {
        const auto next = [&](int64_t count) { return int(std::exchange(index, index / count) % count); };
        // Later tokens see more, so they go first.
        first_token = (plan.token_parts - 1 - next(plan.token_parts)) * plan.tokens_in_task;
        const int skipped_heads = next(plan.head_parts) * plan.heads_in_task;
        const int shared_head = next(plan.keys->ne[2]);
        slice = index;
        first_head = shared_head * plan.sharing + skipped_heads;
        n_heads = std::min(plan.heads_in_task, plan.sharing - skipped_heads);
        n_rows = n_heads * std::min<int>(plan.tokens_in_task, plan.queries->ne[1] - first_token);
        cached_keys = plan.head_in(plan.keys, shared_head, slice);
        cached_values = plan.head_in(plan.values, shared_head, slice);
        has_unfit_values = false;
        const float scale = plan.softcap ? plan.scale / plan.softcap : plan.scale;
        for (int row = 0; row < n_rows; ++row) {
            const int head = head_of(row), token = token_of(row);
            const auto *mask = element<uint16_t>(plan.mask, token, head % plan.mask->ne[2], slice % plan.mask->ne[3]);
            rows[row] = {splat(-INFINITY), Floats{}, Totals{}, mask, plan.slope(head), 0, 0};
            const float *query = element<float>(plan.queries, token, head, slice);
            std::transform(query, query + plan.key_width, queries.row(row), [=](float value) { return value * scale; });
        }
    }

    // The last panel may reach past the mask, and is then read from a padded copy.
    const uint16_t *mask_of(int row, int panel, uint16_t (&padded)[CELLS]) const {
        const uint16_t *mask = rows[row].mask + panel * CELLS;
        if ((panel + 1) * CELLS <= plan.n_cells) return mask;
        std::fill(std::copy(mask, rows[row].mask + plan.n_cells, padded), padded + CELLS, MASKED);
        return padded;
    }

    Span rows_that_see(int panel) const {
        const auto sees = [&](int row) {
            uint16_t padded[CELLS], differing = 0;
            const uint16_t *mask = mask_of(row, panel, padded);
            for (int i = 0; i < CELLS; ++i) differing |= mask[i] ^ MASKED;
            return differing != 0;
        };
        const int alike = plan.mask->ne[2] == 1 ? n_heads : 1;
        int first = 0, end = n_rows;
        while (first < end && !sees(first)) first += alike;
        while (first < end && !sees(end - 1)) end -= alike;
        return {first, end - first};
    }

    void score(int panel, Span span) {
        cached_keys.read(panel, keys);
        transpose(keys, CELLS, plan.key_width, keys_across);
        multiply_floats<false>(queries.from(span.first, 0), keys_across, span.count, plan.key_width, CELLS,
                               scores_of(panel, span.first));
        float magnitudes[CELLS];
        cached_values.measure(panel, magnitudes, values);
        has_unfit_values |= !std::isfinite(largest_magnitude(magnitudes, CELLS));
        for (int index = span.first; index < span.first + span.count; ++index) {
            Row &row = rows[index];
            uint16_t padded[CELLS];
            const uint16_t *mask = mask_of(index, panel, padded);
            float *row_scores = scores_of(panel, index).data;
            UNROLLED for (int i = 0; i < CELLS; i += LANES) {
                const Floats bias = load_halves(mask + i);
                const Ints hidden = bias == -INFINITY;
                Floats score = load<Floats>(row_scores + i);
                if (plan.softcap) score = plan.softcap * hyperbolic_tangent(score);
                score = select(hidden, bias, fma(bias, splat(row.slope), score));
                store(row_scores + i, score);
                row.top = larger(score, row.top);
                row.bound = larger(select(hidden, Floats{}, load<Floats>(magnitudes + i)), row.bound);
            }
        }
    }

    void set_top(int row) {
        const float top = std::max(largest_lane(rows[row].top), sink_of(row));
        rows[row].top = splat(top == -INFINITY ? 0 : top);
    }

    void weigh(int panel, Span span) {
        for (int index = span.first; index < span.first + span.count; ++index) {
            Row &row = rows[index];
            float *row_scores = scores_of(panel, index).data;
            UNROLLED for (int i = 0; i < CELLS; i += LANES) {
                const Floats exponent = load<Floats>(row_scores + i) - row.top;
                const Floats odd = Floats(Ints(exponential(exponent)) | 1);
                const Floats weight = select(exponent < LEAST_EXPONENT, Floats{}, odd);
                store(row_scores + i, weight);
                const Totals units = Totals(truncated(weight * WEIGHT_UNITS));
                row.total += (units & UINT32_MAX) + (units >> 32);
            }
        }
    }

    void set_anchor(int index) {
        Row &row = rows[index];
        uint64_t units = 0;
        for (int lane = 0; lane < LANES / 2; ++lane) units += row.total[lane];
        const float total = units / WEIGHT_UNITS, reach = 1.25f * total * largest_lane(row.bound);
        // Three times a power of two that no partial sum reaches. It is NaN if the row sees a value that is not finite.
        row.anchor = std::isfinite(reach) ? std::ldexp(3.0f, std::ilogb(std::max(reach, 1e-20f)) + 1) : NAN;
        const float denominator = total + std::exp(sink_of(index) - row.top[0]);
        row.factor = denominator == 0 ? 0 : 1 / denominator;
        std::fill_n(sums.row(index), sums.stride, row.anchor);
    }

    void add_values(int panel, Span span) {
        cached_values.read(panel, values);
        // A weight of zero would not hide such a value from the rows that cannot see it.
        if (has_unfit_values) {
            std::replace_if(values.data, values.row(CELLS), [](float value) { return !std::isfinite(value); }, 0.0f);
        }
        multiply_floats<true>(scores_of(panel, span.first), values, span.count, CELLS, values.stride,
                              sums.from(span.first, 0));
    }

    void write(int index) const {
        const float *sum = sums.row(index), anchor = rows[index].anchor, factor = rows[index].factor;
        float *output = element<float>(plan.node, head_of(index), token_of(index), slice);
        std::transform(sum, sum + plan.value_width, output, [=](float value) { return (value - anchor) * factor; });
    }
};

size_t scratch_bytes(const ggml_tensor *node, int n_threads) {
    // OpenMP may start fewer threads than were planned, and each then has larger tasks.
    const Plan plan(node, 1);
    Arena arena;
    arena.take<std::atomic<int64_t>>(1);
    for (int each = 0; each < n_threads; ++each) Task(plan, arena);
    return arena.bytes();
}

void warm_cells(const Plan &plan, const Thread &thread) {
    for (const ggml_tensor *cache : {plan.keys, plan.values}) {
        const size_t bytes = cache->ne[2] * cache->nb[2], n_slices = plan.queries->ne[3];
        if (bytes > cache->nb[1] || bytes * plan.n_cells * n_slices > MOST_WARMED) continue;
        for (size_t slice = 0; slice < n_slices; ++slice) {
            plan.head_in(cache, 0, slice).warm(bytes, thread.index, thread.count);
        }
    }
}

void attend(const ggml_tensor *node, const Thread &thread) {
    const Plan plan(node, thread.count);
    Arena arena(thread.scratch);
    auto &next_task = *arena.take<std::atomic<int64_t>>(1);
    for (int earlier = 0; earlier < thread.index; ++earlier) Task(plan, arena);
    Task task(plan, arena);
    if (thread.index == 0) next_task.store(thread.count, std::memory_order_relaxed);
    warm_cells(plan, thread);
    thread.wait_for_all();
    for (int64_t index = thread.index; index < plan.n_tasks(); index = next_task++) task.run(index);
}

bool is_readable(const ggml_tensor *cache) {
    return ggml_get_type_traits(cache->type)->to_float && cache->nb[0] == ggml_type_size(cache->type);
}

}  // namespace

bool can_attend(const ggml_tensor *node) {
    const ggml_tensor *queries = node->src[0], *keys = node->src[1], *values = node->src[2], *mask = node->src[3];
    return !ggml_is_empty(node) && queries->type == GGML_TYPE_F32 && queries->nb[0] == sizeof(float) &&
           is_readable(keys) && is_readable(values) && keys->ne[0] % 4 == 0 && keys->ne[2] == values->ne[2] &&
           mask && mask->type == GGML_TYPE_F16 && mask->ne[0] > 0;
}

const Operation ATTENTION = {scratch_bytes, attend};
