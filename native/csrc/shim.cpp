#include "shim.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <deque>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
constexpr auto POLL_INTERVAL = std::chrono::milliseconds(100);
constexpr size_t MAX_WAITING_LOG_LINES = 10000;

bool (*poll_signals)(void) = nullptr;
thread_local std::string failure;
thread_local Clock::time_point next_poll = Clock::time_point::max();
thread_local bool interrupted = false;

// Lines wait here for Python, since llama.cpp also logs from its own threads and while Python exits.
struct LogLine { int level; std::string text; };
std::mutex log_mutex;
auto &log_lines = *new std::deque<LogLine>();

void on_log(ggml_log_level level, const char *text, void *) {
    if (level == GGML_LOG_LEVEL_ERROR) failure += text;
    std::lock_guard<std::mutex> lock(log_mutex);
    if (level == GGML_LOG_LEVEL_CONT && !log_lines.empty()) {
        log_lines.back().text += text;
    } else if (log_lines.size() < MAX_WAITING_LOG_LINES) {
        log_lines.push_back({level, text});
    }
}

void start_polling() {
    interrupted = false;
    next_poll = Clock::now() + POLL_INTERVAL;
}

bool should_stop(void *) {
    if (!interrupted && Clock::now() >= next_poll) {
        next_poll = Clock::now() + POLL_INTERVAL;
        interrupted = poll_signals();
    }
    return interrupted;
}

// Any call may log, so each shares this lock, and whoever swaps the logger takes it alone.
auto &logger_mutex = *new std::shared_mutex();
using Shared = std::shared_lock<std::shared_mutex>;

template <class Lock, class Result, class Call>
Result caught(Result failed, Call call) {
    const Lock lock(logger_mutex);
    failure.clear();
    try {
        return call();
    } catch (const std::exception &error) {
        failure += error.what();
    } catch (...) {
        failure += "unknown C++ exception";
    }
    return failed;
}

template <class Result, class Call>
Result guarded(Result failed, Call call) { return caught<Shared>(failed, call); }

template <class Call>
auto guarded_pointer(Call call) { return guarded<decltype(call())>(nullptr, call); }

void require_below(const char *what, int64_t value, int64_t limit) {
    if (value < 0 || value >= limit) {
        throw std::out_of_range(std::string(what) + " " + std::to_string(value) + " is outside 0.." +
                                std::to_string(limit - 1));
    }
}

// llama.cpp reports success in cases where the state needed to resume at `length` is gone.
bool can_resume(llama_context *context, int32_t slot, int32_t length) {
    const llama_model *model = llama_get_model(context);
    llama_memory_t memory = llama_get_memory(context);
    if (llama_memory_seq_pos_max(memory, slot) != length - 1) return false;
    if (llama_model_is_recurrent(model) || llama_model_is_hybrid(model)) return true;
    const int32_t window = llama_model_n_swa(model);
    return llama_memory_seq_pos_min(memory, slot) <= (window > 0 ? std::max(0, length - window + 1) : 0);
}

constexpr llama_state_seq_flags CHECKPOINT = LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY;

bool cut_at(llama_context *context, int32_t slot, int32_t length) {
    return length > 0 && llama_memory_seq_rm(llama_get_memory(context), slot, length, -1) &&
           can_resume(context, slot, length);
}

void place(llama_batch_ext *batch, int32_t index, llama_pos position, bool wanted,
           const llama_pos *coordinates = nullptr) {
    // Room for the four coordinates of M-RoPE models, of which text uses the first.
    const llama_pos plain[4] = {position, position, position, 0};
    llama_batch_ext_set_pos(batch, index, coordinates ? coordinates : plain);
    llama_batch_ext_set_output_logits(batch, index, wanted);
}

// The setting is the whole context's, so it must go back however the pass ends.
struct Attention {
    llama_context *changed;
    Attention(llama_context *context, bool causal) : changed(causal ? nullptr : context) {
        if (changed) llama_set_causal_attn(changed, false);
    }
    ~Attention() {
        if (changed) llama_set_causal_attn(changed, true);
    }
};

void add_token(llama_context *context, llama_batch_ext *batch, int32_t index, int32_t slot, llama_token token) {
    require_below("token id", token, llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context))));
    require_below("slot", slot, llama_n_seq_max(context));
    if (llama_batch_ext_add_token(batch, slot, token) != index) throw std::length_error("the batch is full");
}

tl_status process(llama_context *context, llama_process_type type, llama_batch_ext *batch) {
    start_polling();
    const int32_t status = llama_process(context, type, batch);
    return status == 0 ? TL_OK : status == 1 ? TL_CACHE_FULL : status == 2 ? TL_INTERRUPTED : TL_FAILED;
}

bool copy_slot(llama_context *context, int32_t source, int32_t slot) {
    llama_memory_t memory = llama_get_memory(context);
    llama_memory_seq_rm(memory, slot, -1, -1);
    // Some caches abort on a partial copy, so copy all and cut afterwards.
    llama_memory_seq_cp(memory, source, slot, -1, -1);
    if (llama_n_rs_seq(context) == 0) return true;
    // That copy misses a rollback which the source has yet to apply. A saved state includes it.
    std::vector<uint8_t> state(llama_state_seq_get_size_ext(context, source, CHECKPOINT));
    return llama_state_seq_get_data_ext(context, state.data(), state.size(), source, CHECKPOINT) &&
           llama_state_seq_set_data_ext(context, state.data(), state.size(), slot, CHECKPOINT);
}

}  // namespace

bool tl_init(bool (*interrupted)(void), const char **modules, size_t count) {
    poll_signals = interrupted;
    llama_log_set(on_log, nullptr);
    return guarded(false, [&] {
        if (!ggml_backend_reg_count()) std::for_each(modules, modules + count, ggml_backend_load);
        // With no back end, llama_backend_init would load one from the working directory.
        if (!ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU)) throw std::runtime_error("no back end suits this CPU");
        llama_backend_init();
        return true;
    });
}

const char *tl_failure(void) { return failure.c_str(); }

const char *tl_next_log_line(int *level) {
    thread_local LogLine taken;
    std::lock_guard<std::mutex> lock(log_mutex);
    if (log_lines.empty()) return nullptr;
    taken = std::move(log_lines.front());
    log_lines.pop_front();
    *level = taken.level;
    return taken.text.c_str();
}

bool tl_run(void (*work)(void *), void *job) {
    return guarded(false, [&] { return work(job), true; });
}

bool tl_run_alone(void (*work)(void *), void *job) {
    return caught<std::unique_lock<std::shared_mutex>>(false, [&] { return work(job), true; });
}

void tl_model_free(llama_model *model) {
    const Shared lock(logger_mutex);
    llama_model_free(model);
}

void tl_context_free(llama_context *context) {
    const Shared lock(logger_mutex);
    llama_free(context);
}

llama_model *tl_model_load(const char *path, llama_model_params params) {
    params.progress_callback = [](float, void *) { return !should_stop(nullptr); };
    start_polling();
    return guarded_pointer([&] { return llama_model_load_from_file(path, params); });
}

bool tl_write_vocab(const char *path, const char **texts, const int32_t *types, size_t count, llama_token end) {
    return guarded(false, [&] {
        const std::unique_ptr<gguf_context, decltype(&gguf_free)> file(gguf_init_empty(), gguf_free);
        gguf_set_val_str(file.get(), "general.architecture", "llama");
        gguf_set_val_str(file.get(), "tokenizer.ggml.model", "rwkv");
        gguf_set_arr_str(file.get(), "tokenizer.ggml.tokens", texts, count);
        gguf_set_arr_data(file.get(), "tokenizer.ggml.token_type", GGUF_TYPE_INT32, types, count);
        gguf_set_val_u32(file.get(), "tokenizer.ggml.eos_token_id", end);
        return gguf_write_to_file(file.get(), path, false);
    });
}

int64_t tl_vocab_table(const llama_vocab *vocab, char *bytes, int64_t capacity, int64_t *ends, uint8_t *flags) {
    return guarded<int64_t>(TL_FAILED, [&] {
        int64_t size = 0;
        for (llama_token token = 0; token < llama_vocab_n_tokens(vocab); ++token) {
            const int32_t room = std::clamp<int64_t>(capacity - size, 0, INT32_MAX);
            size += std::abs(llama_token_to_piece(vocab, token, bytes + std::min(size, capacity), room, 0, true));
            ends[token] = size;
            const bool control = llama_vocab_get_attr(vocab, token) & (LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN);
            flags[token] = (control ? TL_TOKEN_CONTROL : 0) | (llama_vocab_is_eog(vocab, token) ? TL_TOKEN_END : 0);
        }
        return size;
    });
}

int32_t tl_tokenize(const llama_vocab *vocab, const char *text, int32_t length, llama_token *tokens, int32_t capacity,
                    bool special) {
    return guarded<int32_t>(TL_FAILED, [&] {
        const int32_t count = llama_tokenize(vocab, text, length, tokens, capacity, false, special);
        if (count == INT32_MIN) throw std::length_error("too many tokens");
        return std::abs(count);
    });
}

llama_context *tl_context_new(llama_model *model, llama_context_params params) {
    params.abort_callback = should_stop;
    return guarded_pointer([&] {
        if (params.n_seq_max > std::min(params.n_batch, params.n_ctx)) {
            throw std::invalid_argument("n_parallel is larger than n_batch or n_ctx");
        }
        return llama_init_from_model(model, params);
    });
}

llama_batch_ext *tl_batch_new(llama_context *context) {
    return guarded_pointer([&] { return llama_batch_ext_init(context); });
}

tl_status tl_decode(llama_context *context, llama_batch_ext *batch, int32_t count, const llama_token *tokens,
                    const int32_t *slots, const int32_t *positions, const bool *wanted,
                    const float **embeddings, int32_t width, const int32_t **coordinates, bool causal,
                    float **rows) {
    return guarded(TL_FAILED, [&] {
        // llama.cpp aborts on a non-causal pass that it would have to split.
        if (!causal) require_below("the size of a non-causal pass", count, llama_n_ubatch(context) + 1);
        const Attention attention(context, causal);
        llama_batch_ext_clear(batch);
        for (int32_t i = 0; i < count; ++i) {
            if (!embeddings || !embeddings[i]) {
                add_token(context, batch, i, slots[i], tokens[i]);
            } else if (llama_batch_ext_add_embd(batch, slots[i], {embeddings[i], 1, size_t(width)}) != i) {
                throw std::invalid_argument("the batch takes no such embedding");
            }
            place(batch, i, positions[i], wanted[i], coordinates ? coordinates[i] : nullptr);
        }
        if (const tl_status status = process(context, LLAMA_PROCESS_TYPE_DECODE, batch)) return status;
        for (int32_t i = 0; i < count; ++i) {
            if (wanted[i] && !(*rows++ = llama_get_logits_ith(context, i))) return TL_FAILED;
        }
        return TL_OK;
    });
}

int32_t tl_cache_cut(llama_context *context, int32_t source, int32_t slot, int32_t length, int32_t kept,
                     const uint8_t *state, size_t size) {
    return guarded<int32_t>(TL_FAILED, [&] {
        require_below("slot", source, llama_n_seq_max(context));
        require_below("slot", slot, llama_n_seq_max(context));
        if (length > 0 && (source == slot || copy_slot(context, source, slot))) {
            if (cut_at(context, slot, length)) return length;
            if (size && llama_state_seq_set_data_ext(context, state, size, slot, CHECKPOINT) &&
                cut_at(context, slot, kept)) {
                return kept;
            }
        }
        llama_memory_seq_rm(llama_get_memory(context), slot, -1, -1);
        return 0;
    });
}

size_t tl_cache_save(llama_context *context, int32_t slot, uint8_t *state, size_t capacity, bool checkpoint) {
    return guarded<size_t>(0, [&] {
        require_below("slot", slot, llama_n_seq_max(context));
        const llama_state_seq_flags flags = checkpoint ? CHECKPOINT : 0;
        const size_t size = llama_state_seq_get_size_ext(context, slot, flags);
        return size <= capacity ? llama_state_seq_get_data_ext(context, state, capacity, slot, flags) : size;
    });
}

bool tl_cache_restore(llama_context *context, int32_t slot, const uint8_t *state, size_t size) {
    return guarded(false, [&] {
        require_below("slot", slot, llama_n_seq_max(context));
        if (llama_state_seq_set_data(context, state, size, slot)) return true;
        llama_memory_seq_rm(llama_get_memory(context), slot, -1, -1);
        return false;
    });
}

bool tl_file_has_tensor(const char *path, const char *name) {
    return guarded(false, [&] {
        const std::unique_ptr<gguf_context, decltype(&gguf_free)> file(gguf_init_from_file(path, {true, nullptr}), gguf_free);
        return file && gguf_find_tensor(file.get(), name) >= 0;
    });
}

bool tl_hidden_enable(llama_context *context, int32_t layer, bool wanted_only) {
    return guarded(false, [&] {
        if (layer == TL_LAST_STATE) return llama_set_embeddings_nextn(context, true, wanted_only), true;
        require_below("layer", layer, llama_model_n_layer(llama_get_model(context)));
        return llama_set_embeddings_layer_inp(context, layer, true), true;
    });
}

const float *tl_hidden_rows(llama_context *context, int32_t layer) {
    return guarded_pointer([&] {
        return layer == TL_LAST_STATE ? llama_get_embeddings_nextn(context) : llama_get_embeddings_layer_inp(context, layer);
    });
}

const float *tl_head_encode(llama_context *head, llama_batch_ext *batch, int32_t count, const float *rows,
                            int32_t width) {
    return guarded_pointer([&]() -> const float * {
        llama_batch_ext_clear(batch);
        // The encoder reads no positions, but the batch is checked against the cache.
        const llama_pos next = llama_memory_seq_pos_max(llama_get_memory(head), 0) + 1;
        for (int32_t i = 0; i < count; ++i) {
            if (llama_batch_ext_add_embd(batch, 0, {rows + size_t(i) * width, 1, size_t(width)}) != i) return nullptr;
            place(batch, i, next + i, true);
        }
        return process(head, LLAMA_PROCESS_TYPE_ENCODE, batch) ? nullptr : llama_get_embeddings_nextn(head);
    });
}

tl_status tl_head_decode(llama_context *head, llama_batch_ext *batch, bool is_mtp, int32_t slot, int32_t position,
                         int32_t count, const llama_token *tokens, const float *states, int32_t width,
                         float **outputs) {
    return guarded(TL_FAILED, [&] {
        llama_batch_ext_clear(batch);
        for (int32_t i = 0; i < count; ++i) {
            add_token(head, batch, i, slot, tokens[i]);
            const llama_embd state = {states + size_t(i) * width, 1, size_t(width)};
            if (!(is_mtp ? llama_batch_ext_set_embd_state : llama_batch_ext_set_embd_token)(batch, i, state)) {
                throw std::invalid_argument("the head takes no state of this width");
            }
            place(batch, i, position + i, outputs != nullptr);
        }
        llama_memory_seq_rm(llama_get_memory(head), slot, position, -1);
        if (const tl_status status = process(head, LLAMA_PROCESS_TYPE_DECODE, batch)) return status;
        if (!outputs) return TL_OK;
        outputs[0] = llama_get_logits_ith(head, count - 1);
        outputs[1] = llama_get_embeddings_nextn_ith(head, count - 1);
        return outputs[0] && outputs[1] ? TL_OK : TL_FAILED;
    });
}

llama_sampler *tl_sampler_init_penalties(int32_t n_vocab, int32_t last_n, float repeat, float frequency, float presence) {
    return guarded_pointer([&] { return llama_sampler_init_penalties(n_vocab, last_n, repeat, frequency, presence); });
}

llama_sampler *tl_sampler_init_dry(const llama_vocab *vocab, float multiplier, float base, int32_t allowed_length,
                                   int32_t last_n, const char **breakers, size_t count) {
    return guarded_pointer([&] {
        return llama_sampler_init_dry(vocab, multiplier, base, allowed_length, last_n, breakers, count);
    });
}

llama_sampler *tl_sampler_clone(const llama_sampler *sampler) {
    return guarded_pointer([&] { return llama_sampler_clone(sampler); });
}

bool tl_sampler_apply(llama_sampler *sampler, llama_token_data_array *list) {
    return guarded(false, [&] {
        if (list->size == 0) throw std::invalid_argument("there are no candidates");
        llama_token_data *const start = list->data;
        llama_sampler_apply(sampler, list);
        // XTC drops leading entries by advancing the pointer.
        if (list->data != start) std::copy(list->data, list->data + list->size, start);
        list->data = start;
        return true;
    });
}

llama_token tl_sampler_sample(llama_sampler **chain, size_t count, const float *logits, int32_t n_vocab,
                              llama_token_data *entries) {
    return guarded<llama_token>(TL_FAILED, [&] {
        for (llama_token token = 0; token < n_vocab; ++token) entries[token] = {token, logits[token], 0.0f};
        llama_token_data_array list = {entries, size_t(n_vocab), -1, false};
        for (size_t i = 0; i < count; ++i) llama_sampler_apply(chain[i], &list);
        require_below("selected index", list.selected, list.size);
        return list.data[list.selected].id;
    });
}

bool tl_sampler_accept(llama_sampler *sampler, int32_t n_vocab, const llama_token *tokens, size_t count) {
    return guarded(false, [&] {
        for (size_t i = 0; i < count; ++i) {
            require_below("token id", tokens[i], n_vocab);
            llama_sampler_accept(sampler, tokens[i]);
        }
        return true;
    });
}

llama_sampler *tl_grammar_new(const llama_vocab *vocab, const char *text, const char *root) {
    return guarded_pointer([&] {
        if (!*text) throw std::invalid_argument("an empty grammar would constrain nothing");
        return llama_sampler_init_grammar(vocab, text, root);
    });
}

bool tl_grammar_mask(llama_sampler *grammar, int32_t n_vocab, uint32_t *mask) {
    return guarded(false, [&] {
        std::vector<llama_token_data> all(n_vocab);
        for (llama_token token = 0; token < n_vocab; ++token) all[token].id = token;
        llama_token_data_array list = {all.data(), all.size(), -1, false};
        llama_sampler_apply(grammar, &list);
        for (const auto &entry : all) mask[entry.id / 32] |= uint32_t(std::isfinite(entry.logit)) << entry.id % 32;
        return true;
    });
}

int32_t tl_grammar_try(llama_sampler *grammar, int32_t n_vocab, llama_token token, bool consume) {
    return guarded<int32_t>(TL_FAILED, [&] {
        require_below("token id", token, n_vocab);
        llama_token_data entry = {token, 0.0f, 0.0f};
        llama_token_data_array list = {&entry, 1, -1, false};
        llama_sampler_apply(grammar, &list);
        if (!std::isfinite(entry.logit)) return 0;
        if (consume) llama_sampler_accept(grammar, token);
        return 1;
    });
}
