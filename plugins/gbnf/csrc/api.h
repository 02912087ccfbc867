// The matcher's C interface, which cffi reads too. Any function may be called from any thread, and
// objects may be freed in any order.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A grammar is a stream of words. A word below 256 is a literal byte; the rest take operands.
enum {
    TG_BYTES = 256, // n, then n pairs of lowest and highest: one byte
    TG_TOKENS,      // the same for one token
    TG_CALL,        // rule, least, most
    TG_END,         // rule: closes one of its alternatives
};

// A bound above this is as good as infinite, as no text gets that long.
enum { TG_LARGEST_BOUND = 2147483647 };
enum { TG_WORK_LIMIT = 30000000, TG_PARSE_LIMIT_MB = 256, TG_MOST_FORCED = 512 };
enum { TG_TOO_MUCH_WORK = -1, TG_PARSE_TOO_LARGE = -2, TG_OUT_OF_MEMORY = -3 };

typedef struct tg_vocabulary tg_vocabulary;
typedef struct tg_grammar tg_grammar;
typedef struct tg_matcher tg_matcher;

// Constructors return NULL when memory runs out. A token of length 0 never matches as text.
tg_vocabulary *tg_vocabulary_new(const char *pieces, const uint32_t *lengths, uint32_t n_tokens,
                                 const uint32_t *end_mask, size_t cache_limit);
void tg_vocabulary_free(tg_vocabulary *vocabulary);
size_t tg_cached_bytes(tg_vocabulary *vocabulary);

// Rule 0 is the root. Tokens in the mask `named`, which may be NULL, never match as text.
// `productive` gets a flag for each rule: whether it matches any text.
tg_grammar *tg_grammar_new(tg_vocabulary *vocabulary, const uint32_t *code, size_t n_words, uint32_t n_rules,
                           const uint32_t *named, bool *productive);
void tg_grammar_free(tg_grammar *grammar);

tg_matcher *tg_matcher_new(tg_grammar *grammar);
tg_matcher *tg_matcher_copy(tg_matcher *matcher);
void tg_matcher_free(tg_matcher *matcher);

// These return a negative error, and then change nothing.
int tg_mask(tg_matcher *matcher, uint32_t *words);
int tg_consume(tg_matcher *matcher, uint32_t token);
int tg_validate(tg_matcher *matcher, const uint32_t *tokens, int count);
int tg_is_accepting(tg_matcher *matcher);
// 0 if the earlier state has left the cache.
int tg_rollback(tg_matcher *matcher, size_t count);
// Writes the bytes that must come next and returns their number, at most TG_MOST_FORCED.
// No allowed token that starts within the first `settled` of them reaches past the last.
int tg_forced_bytes(tg_matcher *matcher, char *bytes, uint32_t *settled);
