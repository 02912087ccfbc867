// A deterministic automaton over bytes, built as it is used. A state is an Earley set, reduced to the
// terminals that it waits for, each with its context. Every state but DEAD can reach the grammar's end.
#pragma once

#include "contexts.h"

namespace gbnf {

using State = u32;
constexpr State DEAD = 0;

struct Item {
    u32 position, context;

    bool operator==(Item other) const { return position == other.position && context == other.context; }
    bool operator<(Item other) const {
        return std::tie(position, context) < std::tie(other.position, other.context);
    }
};

class Automaton {
  public:
    Automaton(const Program &program, u32 horizon);
    Automaton(const Automaton &) = delete;

    State start();

    // The state's successor for each byte class, or NONE where `next` has yet to work it out.
    const State *row(State state) { return states.note(state).row; }

    State next(State state, u8 byte) {
        State target = row(state)[program.class_of[byte]];
        return target == NONE ? work_out(state, byte) : target;
    }

    // Where `token` leads as a terminal, joined with where its bytes lead.
    State next_by_token(State state, u32 token, State by_bytes);

    // A state with the same mask, shared by all counts that are far from their bounds.
    State blurred(State state);

    // Copies states from an automaton that is being dropped, and gives them their new ids.
    void adopt(Automaton &old, const std::vector<State *> &kept);

    Span<Item> items(State state) const { return states[state]; }
    ByteSet live_bytes(State state) { return states.note(state).live_bytes; }
    bool accepts(State state) { return states.note(state).accepts; }
    bool takes_tokens(State state) { return states.note(state).takes_tokens; }
    size_t bytes() const;

    const Program &program;
    Work work;

  private:
    struct Facts {
        State *row = nullptr;
        ByteSet live_bytes;
        State blurred = NONE;
        bool accepts = false, takes_tokens = false;
    };
    struct Closure {
        State state = NONE;
    };
    struct Cursor {
        Place place;
        u32 context;
    };

    State work_out(State state, u8 byte);
    State closure_of_kernel();
    void complete();
    void predict();
    void enter(Place place, u32 context);
    State intern(Span<Item> items);

    Contexts contexts;
    Interner<Item, Facts> states;
    Interner<Item, Closure> kernels;
    Arena<State> rows;

    // Scratch space for one closure.
    std::vector<Item> kernel, found;
    Interner<Cursor> cursors;
    std::vector<std::pair<u32, Edge>> entered; // a heap by the callee's group
    std::vector<Edge> edges;
    std::vector<u32> siblings;
};

} // namespace gbnf
