// Calls into llama.cpp that can throw or abort. Each catches, and refuses beforehand what would abort.
// A failure returns NULL, false or TL_FAILED, and leaves its reason in tl_failure().
#pragma once
#include "llama.h"

enum tl_status { TL_OK = 0, TL_CACHE_FULL = 1, TL_INTERRUPTED = 2, TL_FAILED = -1 };
enum tl_token_flag { TL_TOKEN_CONTROL = 1, TL_TOKEN_END = 2 };

// Long calls ask `interrupted` ten times a second, on the calling thread, whether to give up.
// `modules` are the paths of back ends, for a llama.cpp that has none linked in.
bool tl_init(bool (*interrupted)(void), const char **modules, size_t count);
const char *tl_failure(void);
// Takes the oldest waiting log line; NULL when there is none.
const char *tl_next_log_line(int *level);
bool tl_run(void (*work)(void *), void *job);
// For work that swaps llama.cpp's global logger: it runs while no other call of this shim does.
bool tl_run_alone(void (*work)(void *), void *job);

struct llama_model *tl_model_load(const char *path, struct llama_model_params params);
void tl_model_free(struct llama_model *model);
// Writes a vocabulary-only GGUF with RWKV's tokenizer, which takes the longest match over any bytes.
bool tl_write_vocab(const char *path, const char **texts, const int32_t *types, size_t count, llama_token end);

// Both return the size needed, and write only if it fits.
int64_t tl_vocab_table(const struct llama_vocab *vocab, char *bytes, int64_t capacity, int64_t *ends, uint8_t *flags);
int32_t tl_tokenize(const struct llama_vocab *vocab, const char *text, int32_t length, llama_token *tokens,
                    int32_t capacity, bool special);

// Copies layers' inputs out of the graph, for architectures that do not offer them to tl_hidden_rows.
struct tl_tap *tl_tap_new(void);
void tl_tap_free(struct tl_tap *tap);
// The tap must outlive the context that is made with these.
void tl_tap_attach(struct tl_tap *tap, struct llama_context_params *params);
// Forgets what it holds, and has the next passes copy these layers.
void tl_tap_select(struct tl_tap *tap, const int32_t *layers, size_t count);
// NULL unless it copied just `size` floats. Those of several sequences may be in any order.
const float *tl_tap_rows(struct tl_tap *tap, int32_t layer, size_t size);

struct llama_context *tl_context_new(struct llama_model *model, struct llama_context_params params);
void tl_context_free(struct llama_context *context);
struct llama_batch_ext *tl_batch_new(struct llama_context *context);
// `rows` receives one pointer to logits for each token whose `wanted` is set.
// `embeddings` may be NULL. Where it has a row, of `width` floats, that stands in place of the token.
enum tl_status tl_decode(struct llama_context *context, struct llama_batch_ext *batch, int32_t count,
                         const llama_token *tokens, const int32_t *slots, const int32_t *positions,
                         const bool *wanted, const float **embeddings, int32_t width,
                         const int32_t **coordinates, bool causal, float **rows);
// Gives `slot` the first `length` positions of `source`, which may be itself, and returns how many it then holds.
// Where the cache cannot be cut there, that is the `kept` tokens of the checkpoint `state`, or else 0.
int32_t tl_cache_cut(struct llama_context *context, int32_t source, int32_t slot, int32_t length, int32_t kept,
                     const uint8_t *state, size_t size);
// Returns the size of a slot's state, and writes it if it fits. 0 is a failure.
// A checkpoint holds only what cannot be cut: the recurrent state, or the sliding window.
size_t tl_cache_save(struct llama_context *context, int32_t slot, uint8_t *state, size_t capacity, bool checkpoint);
// `state` must come from tl_cache_save on this context. On failure the slot is empty.
bool tl_cache_restore(struct llama_context *context, int32_t slot, const uint8_t *state, size_t size);

// Hidden states are a layer's input or, for the layer TL_LAST_STATE, what an MTP head reads.
enum { TL_LAST_STATE = -1 };
bool tl_file_has_tensor(const char *path, const char *name);
// With `wanted_only`, the last state is kept only for tokens that get logits.
bool tl_hidden_enable(struct llama_context *context, int32_t layer, bool wanted_only);
// A row for each token of the last pass. The layer must have been enabled before it.
const float *tl_hidden_rows(struct llama_context *context, int32_t layer);
// An EAGLE3 head's own states for rows of the target's.
const float *tl_head_encode(struct llama_context *head, struct llama_batch_ext *batch, int32_t count,
                            const float *rows, int32_t width);
// Feeds tokens, each with a state, in place of what the slot holds from `position` on.
// `outputs`, unless it is NULL, receives the last one's logits and state.
enum tl_status tl_head_decode(struct llama_context *head, struct llama_batch_ext *batch, bool is_mtp, int32_t slot,
                              int32_t position, int32_t count, const llama_token *tokens, const float *states,
                              int32_t width, float **outputs);

struct llama_sampler *tl_sampler_init_penalties(int32_t n_vocab, int32_t last_n, float repeat, float frequency,
                                                float presence);
struct llama_sampler *tl_sampler_init_dry(const struct llama_vocab *vocab, float multiplier, float base,
                                          int32_t allowed_length, int32_t last_n, const char **breakers, size_t count);
struct llama_sampler *tl_sampler_clone(const struct llama_sampler *sampler);
bool tl_sampler_apply(struct llama_sampler *sampler, llama_token_data_array *list);
// What llama_sampler_sample does with a chain, for a row that comes from no context: the benchmarks' peer.
llama_token tl_sampler_sample(struct llama_sampler **chain, size_t count, const float *logits, int32_t n_vocab,
                              llama_token_data *entries);
bool tl_sampler_accept(struct llama_sampler *sampler, int32_t n_vocab, const llama_token *tokens, size_t count);

struct llama_sampler *tl_grammar_new(const struct llama_vocab *vocab, const char *text, const char *root);
bool tl_grammar_mask(struct llama_sampler *grammar, int32_t n_vocab, uint32_t *mask);
// 1 if the token may come next, 0 if not. With `consume`, an allowed token also advances the grammar.
int32_t tl_grammar_try(struct llama_sampler *grammar, int32_t n_vocab, llama_token token, bool consume);
