// Ownership, locking and the cache's limit. No exception leaves this file.
#include "api.h"

#include <mutex>
#include <unordered_set>

#include "tables.h"

using namespace gbnf;

namespace {

struct Grammar;

// The grammars of one vocabulary share a limit on their tables, and so a lock.
struct Shared {
    Shared(Vocabulary vocabulary, size_t limit) : vocabulary(std::move(vocabulary)), limit(limit) {}

    const Vocabulary vocabulary;
    const size_t limit;
    std::mutex mutex;
    std::unordered_set<Grammar *> grammars;
    size_t cached = 0;
};

using Lock = std::lock_guard<std::mutex>;

struct Grammar {
    Grammar(std::shared_ptr<Shared> owner, Program program, Mask named)
        : shared(std::move(owner)), program(std::move(program)), named(std::move(named)) {
        Lock lock(shared->mutex);
        shared->grammars.insert(this);
    }

    ~Grammar() {
        Lock lock(shared->mutex);
        shared->grammars.erase(this);
        shared->cached -= cached;
    }

    // Begins the tables again, with only the states that matchers are in now.
    void empty_cache() {
        auto fresh = std::make_unique<Tables>(program, shared->vocabulary, named);
        std::vector<State *> kept;
        for (std::vector<State> *history : histories) {
            if (!history->empty()) kept.push_back(&history->back());
        }
        if (tables) fresh->automaton.adopt(tables->automaton, kept);
        for (std::vector<State> *history : histories) {
            if (!history->empty()) history->erase(history->begin(), history->end() - 1);
        }
        tables = std::move(fresh);
        in_use = tables->bytes();
        account();
    }

    void account() {
        size_t now = tables ? std::max(tables->bytes(), in_use) - in_use : 0;
        shared->cached += now - cached;
        cached = now;
    }

    bool too_large() const { return in_use > size_t(TG_PARSE_LIMIT_MB) << 20; }

    const std::shared_ptr<Shared> shared;
    const Program program;
    const Mask named;
    std::unique_ptr<Tables> tables;
    std::unordered_set<std::vector<State> *> histories;
    size_t in_use = 0, cached = 0; // bytes of the tables that the last emptying left, and that came since
};

template <class Make> auto or_null(Make make) -> decltype(make()) {
    try {
        return make();
    } catch (const std::exception &) {
        return nullptr;
    }
}

} // namespace

struct tg_vocabulary {
    std::shared_ptr<Shared> shared;
};

struct tg_grammar {
    std::shared_ptr<Grammar> grammar;
};

struct tg_matcher {
    tg_matcher(std::shared_ptr<Grammar> owner, const tg_matcher *original) : grammar(std::move(owner)) {
        Lock lock(grammar->shared->mutex);
        if (original) history = original->history;
        grammar->histories.insert(&history);
    }

    ~tg_matcher() {
        Lock lock(grammar->shared->mutex);
        grammar->histories.erase(&history);
    }

    // Runs `action` on the tables and the current state, within the limits.
    template <class Action> int step(Action action) {
        Shared &shared = *grammar->shared;
        Lock lock(shared.mutex);
        int result;
        try {
            if (!grammar->tables || grammar->too_large()) grammar->empty_cache();
            if (grammar->too_large()) return TG_PARSE_TOO_LARGE;
            Tables &tables = *grammar->tables;
            tables.automaton.work.restart();
            if (history.empty()) history.push_back(tables.automaton.start());
            result = action(tables, history.back());
        } catch (const TooMuchWork &) {
            result = TG_TOO_MUCH_WORK;
        } catch (const std::exception &) {
            result = TG_OUT_OF_MEMORY;
        }
        grammar->account();
        make_room(shared);
        return result;
    }

    static void make_room(Shared &shared) {
        try {
            while (shared.cached > shared.limit) {
                auto smaller = [](Grammar *a, Grammar *b) { return a->cached < b->cached; };
                (*std::max_element(shared.grammars.begin(), shared.grammars.end(), smaller))->empty_cache();
            }
        } catch (const std::exception &) {
            // The old tables are intact, and the next step tries again.
        }
    }

    const std::shared_ptr<Grammar> grammar;
    std::vector<State> history; // the states so far, from the first step on
};

tg_vocabulary *tg_vocabulary_new(const char *pieces, const uint32_t *lengths, uint32_t n_tokens,
                                 const uint32_t *end_mask, size_t cache_limit) {
    return or_null([&] {
        Vocabulary vocabulary(pieces, {lengths, n_tokens}, end_mask);
        return new tg_vocabulary{std::make_shared<Shared>(std::move(vocabulary), cache_limit)};
    });
}

void tg_vocabulary_free(tg_vocabulary *vocabulary) { delete vocabulary; }

size_t tg_cached_bytes(tg_vocabulary *vocabulary) {
    Lock lock(vocabulary->shared->mutex);
    return vocabulary->shared->cached;
}

tg_grammar *tg_grammar_new(tg_vocabulary *vocabulary, const uint32_t *code, size_t n_words, uint32_t n_rules,
                           const uint32_t *named, bool *productive) {
    return or_null([&] {
        Program program({code, n_words}, n_rules);
        for (const Rule &rule : program.rules) *productive++ = rule.productive;
        Mask mask = named ? Mask(named, named + vocabulary->shared->vocabulary.n_words) : Mask();
        return new tg_grammar{std::make_shared<Grammar>(vocabulary->shared, std::move(program), std::move(mask))};
    });
}

void tg_grammar_free(tg_grammar *grammar) { delete grammar; }

tg_matcher *tg_matcher_new(tg_grammar *grammar) {
    return or_null([&] { return new tg_matcher(grammar->grammar, nullptr); });
}

tg_matcher *tg_matcher_copy(tg_matcher *matcher) {
    return or_null([&] { return new tg_matcher(matcher->grammar, matcher); });
}

void tg_matcher_free(tg_matcher *matcher) { delete matcher; }

int tg_mask(tg_matcher *matcher, uint32_t *words) {
    return matcher->step([&](Tables &tables, State state) {
        Span<u32> mask = tables.mask(state);
        std::copy(mask.begin(), mask.end(), words);
        return 0;
    });
}

int tg_consume(tg_matcher *matcher, uint32_t token) {
    return matcher->step([&](Tables &tables, State state) {
        state = tables.after_token(state, token);
        if (state != DEAD) matcher->history.push_back(state);
        return state != DEAD;
    });
}

int tg_validate(tg_matcher *matcher, const uint32_t *tokens, int count) {
    return matcher->step([&](Tables &tables, State state) {
        int valid = 0;
        while (valid < count && (state = tables.after_token(state, tokens[valid])) != DEAD) valid++;
        return valid;
    });
}

int tg_is_accepting(tg_matcher *matcher) {
    return matcher->step([&](Tables &tables, State state) { return tables.automaton.accepts(state); });
}

int tg_rollback(tg_matcher *matcher, size_t count) {
    return matcher->step([&](Tables &, State) {
        if (count >= matcher->history.size()) return false;
        matcher->history.resize(matcher->history.size() - count);
        return true;
    });
}

int tg_forced_bytes(tg_matcher *matcher, char *bytes, uint32_t *settled) {
    return matcher->step([&](Tables &tables, State state) {
        const Forced &forced = tables.forced(state);
        *settled = forced.settled;
        return static_cast<int>(forced.bytes.copy(bytes, TG_MOST_FORCED));
    });
}
