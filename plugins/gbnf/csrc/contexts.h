// The graph-structured stack. A context says how the parse goes on once a rule has matched. It holds no
// offset into the text, so the same situation gets the same id wherever it arises.
#pragma once

#include <tuple>

#include "api.h"
#include "program.h"

namespace gbnf {

struct TooMuchWork {};

class Work {
  public:
    void restart() { spent = 0; }
    void spend(size_t amount) {
        if ((spent += amount) > TG_WORK_LIMIT) throw TooMuchWork();
    }

    size_t spent = 0;
};

// When `rule` has matched, go on at `position` with `count`, in the context `parent`.
struct Edge {
    u32 rule, position, count, parent;
};

class Contexts {
  public:
    static constexpr u32 OUTERMOST = 0;

    Contexts(const Program &program, u32 horizon, Work &work);

    // Both reorder their argument.
    u32 with_edges(std::vector<Edge> &edges, int depth = 0);
    u32 united(std::vector<u32> &contexts, int depth = 0);

    // The context with far bounds forgotten, which behaves alike for the length of any token.
    u32 blurred(u32 context) { return table.note(context); }

    // Copies `wanted` and their ancestors, and returns the new id for each old one.
    std::vector<u32> adopt(const Contexts &old, const std::vector<u32> &wanted);

    template <class Visit> void each_return(u32 rule, u32 context, Visit visit) {
        const std::vector<Place> &left_callers = program.rules[rule].left_callers;
        work.spend(table[context].size + left_callers.size());
        for (const Edge &edge : table[context]) {
            if (edge.rule == rule) visit(Place{edge.position, edge.count}, edge.parent);
        }
        for (Place place : left_callers) visit(place, context);
    }

    size_t bytes() const { return table.bytes() + unions.bytes(); }

  private:
    struct Union {
        u32 context = NONE;
    };

    void drop_needless_counts(std::vector<Edge> &edges) const;
    void merge_parents(std::vector<Edge> &edges, int depth);
    u32 intern(Span<Edge> edges);

    const Program &program;
    u32 horizon;
    Work &work;
    Interner<Edge, u32> table; // a parent's id is always below its child's
    Interner<u32, Union> unions;
};

} // namespace gbnf
