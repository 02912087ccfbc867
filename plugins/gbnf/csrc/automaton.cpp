#include "automaton.h"

namespace gbnf {

namespace {

constexpr auto by_group = [](const auto &a, const auto &b) { return a.first < b.first; };

} // namespace

Automaton::Automaton(const Program &program, u32 horizon) : program(program), contexts(program, horizon, work) {
    intern({});
}

State Automaton::start() {
    kernel = {{program.start, Contexts::OUTERMOST}};
    return closure_of_kernel();
}

State Automaton::work_out(State state, u8 byte) {
    work.spend(items(state).size);
    kernel.clear();
    ByteSet alike = live_bytes(state);
    for (Item item : items(state)) {
        const Position &position = program.positions[item.position];
        if (position.kind != Kind::Bytes) continue;
        const ByteSet &set = program.byte_sets[position.value];
        if (set[byte]) kernel.push_back({position.next, item.context});
        alike &= set[byte] ? set : ~set;
    }
    State target = closure_of_kernel(), *row = states.note(state).row;
    for (size_t index = 0; index < program.first_of_class.size(); index++) {
        if (alike[program.first_of_class[index]]) row[index] = target;
    }
    return target;
}

State Automaton::next_by_token(State state, u32 token, State by_bytes) {
    work.spend(items(state).size);
    kernel.clear();
    for (Item item : items(state)) {
        const Position &position = program.positions[item.position];
        if (position.kind != Kind::Tokens) continue;
        const std::vector<TokenRange> &ranges = program.token_sets[position.value];
        auto range = std::partition_point(ranges.begin(), ranges.end(), [&](auto r) { return r.high < token; });
        if (range != ranges.end() && range->low <= token) kernel.push_back({position.next, item.context});
    }
    if (kernel.empty()) return by_bytes;
    kernel.insert(kernel.end(), items(by_bytes).begin(), items(by_bytes).end());
    return closure_of_kernel();
}

State Automaton::closure_of_kernel() {
    sort_unique(kernel);
    u32 key = kernels.intern(kernel);
    if (kernels.note(key).state != NONE) return kernels.note(key).state;

    found.clear();
    entered.clear();
    complete();
    predict();

    // One item for each position, however many ways lead there.
    std::sort(found.begin(), found.end());
    size_t kept = 0;
    for (size_t index = 0; index < found.size();) {
        u32 position = found[index].position;
        siblings.clear();
        while (index < found.size() && found[index].position == position) siblings.push_back(found[index++].context);
        found[kept++] = {position, contexts.united(siblings)};
    }
    work.spend(4 * (kernel.size() + found.size()) + program.first_of_class.size());
    return kernels.note(key).state = intern({found.data(), kept});
}

// Follows the rules that were under way, through their ends and past what is optional.
void Automaton::complete() {
    cursors.clear();
    auto reach = [&](Place place, u32 context) {
        Kind kind = program.positions[place.position].kind;
        Cursor cursor{place, context};
        if (kind == Kind::Call || kind == Kind::End) {
            cursors.intern({&cursor, 1});
        } else {
            found.push_back({place.position, context});
        }
    };
    for (Item item : kernel) reach({item.position, 0}, item.context);
    for (u32 index = 0; index < cursors.size(); index++) {
        work.spend(4);
        auto [place, context] = *cursors[index].first;
        const Position &position = program.positions[place.position];
        if (position.kind == Kind::End) {
            contexts.each_return(position.value, context, reach);
            continue;
        }
        const Call &call = program.calls[position.value];
        if (call.may_enter(place.count)) enter(place, context);
        if (call.may_leave(place.count)) reach({position.next, 0}, context);
    }
}

// Opens the called rules. Callers come first, so a group's context is whole when it is made.
void Automaton::predict() {
    while (!entered.empty()) {
        u32 group = entered.front().first;
        edges.clear();
        while (!entered.empty() && entered.front().first == group) {
            std::pop_heap(entered.begin(), entered.end(), by_group);
            edges.push_back(entered.back().second);
            entered.pop_back();
        }
        u32 context = contexts.with_edges(edges);
        work.spend(program.openings[group].size());
        for (u32 position : program.openings[group]) {
            if (program.positions[position].kind == Kind::Call) {
                enter({position, 0}, context);
            } else {
                found.push_back({position, context});
            }
        }
    }
}

void Automaton::enter(Place place, u32 context) {
    u32 rule = program.call_at(place.position).rule;
    auto add_edge = [&](Place then, u32 parent) {
        work.spend(4);
        entered.push_back({program.rules[rule].group, {rule, then.position, then.count, parent}});
        std::push_heap(entered.begin(), entered.end(), by_group);
    };
    Place then = program.after_call(place);
    const Position &position = program.positions[then.position];
    if (position.kind == Kind::End) {
        // A tail call returns straight to its caller's callers, so right recursion takes no room.
        contexts.each_return(position.value, context, add_edge);
    } else {
        add_edge(then, context);
    }
}

State Automaton::intern(Span<Item> items) {
    State state = states.intern(items);
    Facts &facts = states.note(state);
    if (facts.row) return state;
    for (Item item : items) {
        const Position &position = program.positions[item.position];
        if (position.kind == Kind::Bytes) facts.live_bytes |= program.byte_sets[position.value];
        facts.takes_tokens |= position.kind == Kind::Tokens;
        facts.accepts |= position.kind == Kind::Accept;
    }
    State *cell = facts.row = rows.allocate(program.first_of_class.size());
    for (u8 byte : program.first_of_class) *cell++ = facts.live_bytes[byte] ? NONE : DEAD;
    return state;
}

State Automaton::blurred(State state) {
    if (states.note(state).blurred == NONE) {
        found.clear();
        for (Item item : items(state)) found.push_back({item.position, contexts.blurred(item.context)});
        State twin = intern(found);
        states.note(state).blurred = twin;
    }
    return states.note(state).blurred;
}

void Automaton::adopt(Automaton &old, const std::vector<State *> &kept) {
    std::vector<u32> wanted;
    for (State *state : kept) {
        for (Item item : old.items(*state)) wanted.push_back(item.context);
    }
    std::vector<u32> renamed = contexts.adopt(old.contexts, wanted);
    std::vector<State> adopted;
    for (State *state : kept) {
        found.clear();
        for (Item item : old.items(*state)) found.push_back({item.position, renamed[item.context]});
        adopted.push_back(intern(found));
    }
    // Only now that nothing can throw.
    for (size_t index = 0; index < kept.size(); index++) *kept[index] = adopted[index];
}

size_t Automaton::bytes() const {
    size_t scratch = cursors.bytes() + (kernel.capacity() + found.capacity()) * sizeof(Item) +
                     (entered.capacity() + edges.capacity()) * sizeof(entered[0]);
    return contexts.bytes() + states.bytes() + kernels.bytes() + rows.bytes() + scratch;
}

} // namespace gbnf
