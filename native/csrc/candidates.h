// The tokens that may come next. After tl_candidates_reset they are a row of logits and a mask; the first
// cut reads that row and lists only its survivors, so a chain that opens with a cut never lists the rest.
#pragma once
#include "llama.h"

struct tl_candidates;
enum tl_health { TL_HEALTHY, TL_EMPTY, TL_NOT_FINITE };

// `entries` has room for the whole vocabulary and outlives the object, as `logits` and `mask` outlive their use.
struct tl_candidates *tl_candidates_new(int32_t n_vocab, llama_token_data *entries);
void tl_candidates_free(struct tl_candidates *self);
enum tl_health tl_candidates_reset(struct tl_candidates *self, const float *logits, const uint32_t *mask);
llama_token_data_array *tl_candidates_list(struct tl_candidates *self);

// Equal logits rank by token id, so the survivors of a cut do not depend on the list's order.
void tl_candidates_top_k(struct tl_candidates *self, int32_t k);
void tl_candidates_top_p(struct tl_candidates *self, float p, int32_t min_keep);
void tl_candidates_min_p(struct tl_candidates *self, float p, int32_t min_keep);
void tl_candidates_keep(struct tl_candidates *self, const uint8_t *flags);
void tl_candidates_ban(struct tl_candidates *self, const llama_token *tokens, size_t count);
void tl_candidates_divide(struct tl_candidates *self, float divisor);
size_t tl_candidates_softmax(struct tl_candidates *self);
// log(sum(exp(logit))) over the candidates.
double tl_candidates_log_total(struct tl_candidates *self);

// Drops entries at -inf and checks the rest: what runs after every stage.
enum tl_health tl_candidates_settle(struct tl_candidates *self);
llama_token tl_candidates_draw(struct tl_candidates *self, uint64_t seed, uint64_t position, uint64_t attempt);

const char *tl_select_kernels(bool portable);
