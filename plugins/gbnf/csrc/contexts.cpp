#include "contexts.h"

namespace gbnf {

// Merging keeps ambiguous parses small but is never needed for the right answer, so it may stop.
constexpr int DEEPEST_MERGE = 8;
constexpr size_t WIDEST_MERGE = 8;

Contexts::Contexts(const Program &program, u32 horizon, Work &work)
    : program(program), horizon(horizon), work(work) {
    intern({});
}

u32 Contexts::with_edges(std::vector<Edge> &edges, int depth) {
    work.spend(4 * edges.size());
    if (edges.size() > 1) {
        drop_needless_counts(edges);
        if (depth < DEEPEST_MERGE) merge_parents(edges, depth);
    }
    return intern(edges);
}

u32 Contexts::united(std::vector<u32> &contexts, int depth) {
    sort_unique(contexts);
    if (contexts.size() == 1) return contexts[0];
    u32 key = unions.intern(contexts);
    if (unions.note(key).context == NONE) {
        std::vector<Edge> edges;
        for (u32 context : contexts) {
            work.spend(table[context].size);
            edges.insert(edges.end(), table[context].begin(), table[context].end());
        }
        u32 context = with_edges(edges, depth + 1);
        unions.note(key).context = context;
    }
    return unions.note(key).context;
}

// Of two counts in one repeat, one often allows all that the other does.
void Contexts::drop_needless_counts(std::vector<Edge> &edges) const {
    auto place = [](const Edge &edge) { return std::tie(edge.rule, edge.position, edge.parent); };
    std::sort(edges.begin(), edges.end(), [&](const Edge &a, const Edge &b) {
        return place(a) != place(b) ? place(a) < place(b) : a.count < b.count;
    });
    size_t last = 0;
    for (size_t index = 1; index < edges.size(); index++) {
        Edge edge = edges[index];
        if (place(edge) == place(edges[last])) {
            if (edge.count == edges[last].count) continue;
            if (edge.count < FAR_FROM_LEAST) {
                const Call &call = program.call_at(edge.position);
                if (call.most == UNBOUNDED) edges[last] = edge;
                if (call.most == UNBOUNDED || edges[last].count >= call.least) continue;
            }
        }
        edges[++last] = edge;
    }
    edges.resize(last + 1);
}

// Parents that differ only in counts are merged, so that needless counts go at every depth.
// Merging any others makes more contexts than it saves.
void Contexts::merge_parents(std::vector<Edge> &edges, int depth) {
    auto place = [](const Edge &edge) { return std::tie(edge.rule, edge.position, edge.count); };
    auto same_position = [](const Edge &a, const Edge &b) { return a.rule == b.rule && a.position == b.position; };
    auto mergeable = [&](const Edge &a, const Edge &b) {
        Span<Edge> left = table[a.parent], right = table[b.parent];
        return place(a) == place(b) && left.size <= WIDEST_MERGE &&
               std::equal(left.begin(), left.end(), right.begin(), right.end(), same_position);
    };
    std::sort(edges.begin(), edges.end(), [&](const Edge &a, const Edge &b) {
        return place(a) != place(b) ? place(a) < place(b) : a.parent < b.parent;
    });
    std::vector<u32> parents;
    size_t kept = 0;
    for (size_t index = 0; index < edges.size();) {
        Edge edge = edges[index++];
        parents = {edge.parent};
        while (index < edges.size() && mergeable(edge, edges[index])) parents.push_back(edges[index++].parent);
        edge.parent = united(parents, depth);
        edges[kept++] = edge;
    }
    edges.resize(kept);
}

u32 Contexts::intern(Span<Edge> edges) {
    u32 known = table.size(), context = table.intern(edges);
    if (context < known) return context;
    table.note(context) = context;
    auto blur = [&](Edge edge) {
        return Edge{edge.rule, edge.position, program.blurred_count({edge.position, edge.count}, horizon),
                    blurred(edge.parent)};
    };
    auto changes = [&](Edge edge) { return blur(edge).count != edge.count || blur(edge).parent != edge.parent; };
    if (std::any_of(edges.begin(), edges.end(), changes)) {
        std::vector<Edge> blurred_edges(edges.size);
        std::transform(edges.begin(), edges.end(), blurred_edges.begin(), blur);
        drop_needless_counts(blurred_edges);
        u32 twin = intern(blurred_edges);
        table.note(context) = twin;
    }
    return context;
}

std::vector<u32> Contexts::adopt(const Contexts &old, const std::vector<u32> &wanted) {
    std::vector<bool> needed(old.table.size());
    for (u32 context : wanted) needed[context] = true;
    for (u32 context = old.table.size(); context--;) {
        if (!needed[context]) continue;
        for (const Edge &edge : old.table[context]) needed[edge.parent] = true;
    }
    std::vector<u32> renamed(old.table.size(), NONE);
    std::vector<Edge> edges;
    for (u32 context = 0; context < old.table.size(); context++) {
        if (!needed[context]) continue;
        edges.assign(old.table[context].begin(), old.table[context].end());
        for (Edge &edge : edges) edge.parent = renamed[edge.parent];
        renamed[context] = intern(edges);
    }
    return renamed;
}

} // namespace gbnf
