// A grammar over bytes and tokens, with everything that can be known before any text is seen.
#pragma once

#include <bitset>

#include "interner.h"

namespace gbnf {

using ByteSet = std::bitset<256>;

constexpr u32 UNBOUNDED = NONE;
// Counts that stand for "further from the upper bound than a token is long", and the same for the lower.
constexpr u32 FAR_FROM_MOST = NONE - 1, FAR_FROM_LEAST = NONE - 2;

enum class Kind : u8 { Bytes, Tokens, Call, End, Accept };

struct Position {
    Kind kind;
    u32 value; // an index into byte_sets, token_sets, calls or rules
    u32 next;
};

// A reference is a repeat of exactly one. Only matches that are not empty are counted.
struct Call {
    u32 rule, least, most;

    bool may_enter(u32 count) const { return count < most || count >= FAR_FROM_LEAST; }
    bool may_leave(u32 count) const { return count >= least && count != FAR_FROM_LEAST; }
};

// A position, and if it is a call, how often that has matched.
struct Place {
    u32 position, count;
};

struct TokenRange {
    u32 low, high;
};

struct Rule {
    // Rules that can start with each other share a group. A caller's group is never below its callee's.
    u32 group = NONE;
    // Where the rules of its own group go on after starting with it.
    std::vector<Place> left_callers;
    bool productive = false;
};

struct Program {
    Program(Span<u32> code, u32 n_rules);

    Place after_call(Place place) const;
    // A count that no text of up to `horizon` bytes can tell from this one.
    u32 blurred_count(Place place, u32 horizon) const;
    const Call &call_at(u32 position) const { return calls[positions[position].value]; }

    std::vector<Position> positions; // position r ends every alternative of rule r
    std::vector<ByteSet> byte_sets;
    std::vector<std::vector<TokenRange>> token_sets;
    std::vector<Call> calls;
    std::vector<Rule> rules;
    // For each group, the terminals and the calls to other groups that its rules can start with.
    std::vector<std::vector<u32>> openings;
    u32 start;

    // Bytes fall into consecutive classes, within which the grammar makes no difference.
    u8 class_of[256];
    std::vector<u8> first_of_class;

  private:
    struct Alternative {
        u32 rule, first;
    };

    std::vector<Alternative> decode(Span<u32> code);
    std::vector<bool> rules_that_finish(const std::vector<Alternative> &alternatives, bool empty) const;
    bool can_pass(u32 position, bool empty) const;
    void group_rules(const std::vector<std::vector<u32>> &leftmost);
    void classify_bytes();
};

} // namespace gbnf
