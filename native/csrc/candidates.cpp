#include "candidates.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <functional>
#include <vector>

#include "scan.h"

using scan::BLOCK;

namespace {

constexpr auto ranks_before = [](const llama_token_data &a, const llama_token_data &b) {
    return a.logit > b.logit || (a.logit == b.logit && a.id < b.id);
};

// Like std::partition, without a branch for the predictor to miss on every other entry.
template <class First>
llama_token_data *move_to_front(llama_token_data *begin, llama_token_data *end, First first) {
    for (llama_token_data *next = begin; next < end; ++next) {
        const llama_token_data entry = *next;
        *next = *begin;
        *begin = entry;
        begin += first(entry);
    }
    return begin;
}

// SplitMix64's output function.
uint64_t mix(uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
}

}  // namespace

struct tl_candidates {
    int32_t n_vocab, n_blocks;
    llama_token_data_array list;
    const float *row = nullptr;  // NULL once the list is filled
    const uint32_t *mask = nullptr;
    float row_peak = 0;
    bool finite = true;
    std::vector<float> maxima, scratch, weights;
    std::vector<uint32_t> own_mask, reached;

    tl_candidates(int32_t n_vocab, llama_token_data *entries)
        : n_vocab(n_vocab), n_blocks((n_vocab + BLOCK - 1) / BLOCK), list{entries, 0, -1, false}, maxima(n_blocks),
          scratch(n_blocks * BLOCK), weights(n_blocks * BLOCK), own_mask(n_blocks), reached(n_blocks) {}

    llama_token_data *begin() { return list.data; }
    llama_token_data *end() { return list.data + list.size; }

    bool scan_row() {
        const bool numeric = scan::block_maxima(row, mask, n_vocab, maxima.data());
        scan::block_maxima(maxima.data(), nullptr, n_blocks, scratch.data());
        row_peak = *std::max_element(scratch.begin(), scratch.begin() + (n_blocks + BLOCK - 1) / BLOCK);
        return numeric && row_peak < INFINITY;
    }

    // Lists the allowed tokens at or above `floor`, in order of id.
    void fill(float floor = -FLT_MAX) {
        if (!row) return;
        floor = std::max(floor, -FLT_MAX);
        llama_token_data *out = list.data;
        scan::reaching(row, mask, n_vocab, maxima.data(), floor, reached.data());
        for (int32_t block = 0; block < n_blocks; ++block) {
            for (uint32_t word = reached[block]; word; word &= word - 1) {
                const int32_t id = block * BLOCK + __builtin_ctz(word);
                *out++ = {id, row[id], 0.0f};
            }
        }
        list.size = out - list.data;
        row = nullptr;
    }

    // A logit that at least k allowed tokens reach: the k-th largest of the blocks' maxima.
    float floor_for(int32_t k) {
        if (k > n_blocks) return -FLT_MAX;
        std::partial_sort_copy(maxima.begin(), maxima.end(), scratch.begin(), scratch.begin() + k, std::greater<>());
        return scratch[k - 1];
    }

    float peak() {
        if (row) return row_peak;
        float best = -INFINITY;
        for (const auto &entry : *this) best = std::max(best, entry.logit);
        return best;
    }

    // Sets each listed entry's p to exp(logit - peak), and returns their sum.
    double weigh_list(float peak) {
        for (size_t i = 0; i < list.size; ++i) scratch[i] = list.data[i].logit;
        const double total = scan::weigh(scratch.data(), nullptr, list.size, peak, weights.data());
        for (size_t i = 0; i < list.size; ++i) list.data[i].p = weights[i];
        return total;
    }

    template <class Keep>
    void filter(Keep keep) {
        size_t kept = 0;
        for (size_t i = 0; i < list.size; ++i) {
            const llama_token_data entry = list.data[i];
            const bool stays = keep(entry, i);
            list.data[kept] = entry;
            kept += stays;
        }
        list.size = kept;
    }

    // Runs before each cut too: a stage may have just written a NaN, which has no rank.
    void drop_impossible() {
        filter([&](const auto &entry, size_t) {
            finite &= entry.logit < INFINITY;
            return std::isfinite(entry.logit);
        });
    }

    void top_k(size_t k) {
        k = std::min(k, list.size);
        if (!list.sorted) {
            if (k < list.size) std::nth_element(begin(), begin() + k, end(), ranks_before);
            std::sort(begin(), begin() + k, ranks_before);
        }
        list.size = k;
        list.sorted = true;
    }

    // Moves to the front the fewest best entries whose p adds up to `wanted`, and returns their count.
    // Only the band of logits in which the sum crosses is sorted.
    size_t nucleus(float peak, double wanted) {
        constexpr int BANDS = 1024;
        const auto band_of = [&](const llama_token_data &entry) { return int(std::min<float>((peak - entry.logit) * 32, BANDS - 1)); };
        llama_token_data *next = begin(), *stop = end();
        double sum = 0;
        if (!list.sorted) {
            double mass[BANDS] = {};
            for (const auto &entry : *this) mass[band_of(entry)] += entry.p;
            int band = 0;
            while (band < BANDS - 1 && sum + mass[band] < wanted) sum += mass[band++];
            stop = move_to_front(begin(), end(), [&](const auto &entry) { return band_of(entry) <= band; });
            next = move_to_front(begin(), stop, [&](const auto &entry) { return band_of(entry) < band; });
            std::sort(next, stop, ranks_before);
        }
        while (next < stop && sum < wanted) sum += next++->p;
        return next - begin();
    }

    void cut_to(size_t count, size_t min_keep) {
        if (count < min_keep) top_k(min_keep); else list.size = count;
    }
};

tl_candidates *tl_candidates_new(int32_t n_vocab, llama_token_data *entries) {
    try {
        return new tl_candidates(n_vocab, entries);
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
}

void tl_candidates_free(tl_candidates *self) { delete self; }

tl_health tl_candidates_reset(tl_candidates *self, const float *logits, const uint32_t *mask) {
    self->row = logits;
    self->mask = mask;
    self->list = {self->list.data, 0, -1, false};
    self->finite = self->scan_row();
    return tl_candidates_settle(self);
}

llama_token_data_array *tl_candidates_list(tl_candidates *self) {
    self->fill();
    return &self->list;
}

void tl_candidates_top_k(tl_candidates *self, int32_t k) {
    self->drop_impossible();
    if (self->row) self->fill(self->floor_for(k));
    self->top_k(k);
}

void tl_candidates_top_p(tl_candidates *self, float p, int32_t min_keep) {
    self->drop_impossible();
    const float peak = self->peak();
    if (!std::isfinite(peak)) return;
    double total = 0;
    if (self->row) {
        total = scan::weigh(self->row, self->mask, self->n_vocab, peak, nullptr);
        // Tokens this light cannot weigh 1 - p even all together, so none of them is needed.
        const float floor = peak + std::log(0.99 * (1 - p) * total / self->n_vocab);
        self->fill(std::min(floor, self->floor_for(min_keep)));
        self->weigh_list(peak);
    } else {
        total = self->weigh_list(peak);
    }
    self->cut_to(self->nucleus(peak, p * total), min_keep);
}

void tl_candidates_min_p(tl_candidates *self, float p, int32_t min_keep) {
    self->drop_impossible();
    const float floor = self->peak() + std::log(p);
    if (self->row) self->fill(std::min(floor, self->floor_for(min_keep)));
    const auto reaches = [&](const auto &entry) { return entry.logit >= floor; };
    self->cut_to(move_to_front(self->begin(), self->end(), reaches) - self->begin(), min_keep);
}

void tl_candidates_keep(tl_candidates *self, const uint8_t *flags) {
    self->filter([&](const auto &, size_t i) { return flags[i] != 0; });
}

void tl_candidates_ban(tl_candidates *self, const llama_token *tokens, size_t count) {
    uint32_t *allowed = self->own_mask.data();
    if (!self->row || !self->mask) {
        std::fill_n(allowed, self->n_blocks, ~0u);
    } else if (self->mask != allowed) {
        std::copy_n(self->mask, self->n_blocks, allowed);
    }
    for (size_t i = 0; i < count; ++i) {
        if (tokens[i] >= 0 && tokens[i] < self->n_vocab) allowed[tokens[i] / BLOCK] &= ~(1u << tokens[i] % BLOCK);
    }
    if (self->row) {
        self->mask = allowed;
        self->scan_row();
    } else {
        self->filter([&](const auto &entry, size_t) { return allowed[entry.id / BLOCK] >> entry.id % BLOCK & 1; });
    }
}

void tl_candidates_divide(tl_candidates *self, float divisor) {
    self->fill();
    for (auto &entry : *self) entry.logit /= divisor;
}

size_t tl_candidates_softmax(tl_candidates *self) {
    self->fill();
    const float scale = 1 / self->weigh_list(self->peak());
    for (auto &entry : *self) entry.p *= scale;
    return self->list.size;
}

double tl_candidates_log_total(tl_candidates *self) {
    const float peak = self->peak();
    if (!self->row) return peak + std::log(self->weigh_list(peak));
    return peak + std::log(scan::weigh(self->row, self->mask, self->n_vocab, peak, nullptr));
}

tl_health tl_candidates_settle(tl_candidates *self) {
    self->drop_impossible();
    if (!self->finite) return TL_NOT_FINITE;
    return (self->row ? self->row_peak > -INFINITY : self->list.size > 0) ? TL_HEALTHY : TL_EMPTY;
}

// A race: each token takes an exponential time, fixed by its id and the key, divided by its weight.
// The winner has the softmax's distribution whatever the order of the list.
llama_token tl_candidates_draw(tl_candidates *self, uint64_t seed, uint64_t position, uint64_t attempt) {
    self->fill();
    if (self->list.size == 1) return self->list.data[0].id;
    self->weigh_list(self->peak());
    const uint64_t key = mix(mix(mix(seed) + position) + attempt);
    llama_token winner = LLAMA_TOKEN_NULL;
    double best_time = DBL_MAX;
    for (const auto &entry : *self) {
        const double uniform = (double(mix(key ^ uint64_t(entry.id)) >> 12) + 0.5) * 0x1p-52;
        // -log(1 - u) is at least u, which rules out most tokens without a logarithm.
        if (uniform >= best_time * entry.p) continue;
        const double time = -std::log1p(-uniform) / entry.p;
        if (time < best_time) {
            best_time = time;
            winner = entry.id;
        }
    }
    return winner;
}

const char *tl_select_kernels(bool portable) { return scan::select(portable); }
