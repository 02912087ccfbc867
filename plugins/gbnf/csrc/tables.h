// All that has been worked out about one grammar over one vocabulary. It can be dropped and begun again.
#pragma once

#include <unordered_map>

#include "runs.h"

namespace gbnf {

struct Forced {
    std::string bytes;
    u32 settled = 0;
};

class Tables {
  public:
    // Tokens in `named`, which may be empty, match only token terminals.
    Tables(const Program &program, const Vocabulary &vocabulary, const Mask &named);

    State after_token(State state, u32 token);
    Span<u32> mask(State state);
    const Forced &forced(State state);
    size_t bytes() const;

    Automaton automaton;

  private:
    void allow_text(State state);
    void allow_terminals(State state);
    void allow_run(State state, bool space_led);
    void walk(u32 first, u32 end, State state);
    bool reaches_token(const Node &parent, State state);
    int only_byte(State state);

    const Vocabulary &vocabulary;
    const Mask &named;
    Runs runs;
    Interner<u32> masks; // many states have the same one
    std::unordered_map<State, u32> mask_of_state;
    std::unordered_map<Symbols, Mask> mask_of_symbols;
    std::unordered_map<State, Forced> forced_at_state;
    size_t forced_bytes = 0;

    // The mask being made, and the symbols that its run leaves undecided.
    Mask words;
    bool has_run = false;
    Symbols undecided;
};

} // namespace gbnf
