// Inside a string or a name, most of the vocabulary is decided by which characters a token holds and
// how many. Finding that out from the automaton spares the walk over those tokens.
#pragma once

#include <optional>

#include "automaton.h"
#include "vocabulary.h"

namespace gbnf {

// Text made of `symbols` is allowed exactly if it has at most `length` characters.
struct Run {
    Symbols symbols;
    u32 length;
};

class Runs {
  public:
    Runs(Automaton &automaton, u32 horizon) : automaton(automaton), horizon(horizon) {}

    std::optional<Run> from(State state);
    size_t bytes() const { return wide_targets.capacity() * sizeof(State); }

  private:
    std::optional<Run> within(Symbols symbols, State state);
    std::pair<Symbols, State> widest_step(State state);
    Symbols live_ascii(State state);
    State after_wide(State state);
    State after_any_of(State state, u8 low, u8 high);

    Automaton &automaton;
    u32 horizon;
    std::vector<State> wide_targets;
};

} // namespace gbnf
