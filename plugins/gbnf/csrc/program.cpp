#include "program.h"

#include <unordered_map>

#include "api.h"

namespace gbnf {

Program::Program(Span<u32> code, u32 n_rules) : rules(n_rules) {
    std::vector<Alternative> alternatives = decode(code);
    start = positions.size();
    positions.push_back({Kind::Call, static_cast<u32>(calls.size()), start + 1});
    positions.push_back({Kind::Accept, 0, NONE});
    calls.push_back({0, 1, 1});

    std::vector<bool> productive = rules_that_finish(alternatives, false);
    std::vector<bool> nullable = rules_that_finish(alternatives, true);
    for (Call &call : calls) {
        if (nullable[call.rule]) call.least = 0;
        if (!productive[call.rule]) call.most = 0;
    }

    // Alternatives that cannot finish are left out, so that no allowed token leads to a dead end.
    std::vector<std::vector<u32>> leftmost(n_rules);
    for (auto [rule, first] : alternatives) {
        u32 at = first;
        while (at != rule && can_pass(at, false)) at = positions[at].next;
        if (at != rule) continue;
        rules[rule].productive = true;
        for (at = first; at != rule; at = positions[at].next) {
            bool is_call = positions[at].kind == Kind::Call;
            if (!is_call || call_at(at).most) leftmost[rule].push_back(at);
            if (!is_call || call_at(at).least) break;
        }
    }

    group_rules(leftmost);
    for (u32 rule = 0; rule < n_rules; rule++) {
        for (u32 at : leftmost[rule]) {
            if (positions[at].kind == Kind::Call && rules[call_at(at).rule].group == rules[rule].group) {
                rules[call_at(at).rule].left_callers.push_back(after_call({at, 0}));
            } else {
                openings[rules[rule].group].push_back(at);
            }
        }
    }
    classify_bytes();
}

Place Program::after_call(Place place) const {
    const Call &call = call_at(place.position);
    if (place.count >= FAR_FROM_LEAST) return place;
    if (call.most == UNBOUNDED) return {place.position, std::min(place.count + 1, call.least)};
    if (place.count + 1 == call.most) return {positions[place.position].next, 0};
    return {place.position, place.count + 1};
}

u32 Program::blurred_count(Place place, u32 horizon) const {
    u32 count = place.count;
    if (positions[place.position].kind != Kind::Call || count >= FAR_FROM_LEAST) return count;
    const Call &call = call_at(place.position);
    if (count < call.least) return call.least - count > horizon ? FAR_FROM_LEAST : count;
    return call.most != UNBOUNDED && call.most - count > horizon ? FAR_FROM_MOST : count;
}

std::vector<Program::Alternative> Program::decode(Span<u32> code) {
    for (u32 rule = 0; rule < rules.size(); rule++) positions.push_back({Kind::End, rule, NONE});
    std::unordered_map<ByteSet, u32> known_sets;
    auto add = [&](Kind kind, size_t value) {
        positions.push_back({kind, static_cast<u32>(value), static_cast<u32>(positions.size() + 1)});
    };
    auto add_bytes = [&](const ByteSet &set) {
        auto [found, is_new] = known_sets.try_emplace(set, byte_sets.size());
        if (is_new) byte_sets.push_back(set);
        add(Kind::Bytes, found->second);
    };

    std::vector<Alternative> alternatives;
    u32 first = positions.size();
    for (const u32 *word = code.begin(); word != code.end();) {
        u32 operation = *word++;
        if (operation < 256) {
            add_bytes(ByteSet().set(operation));
        } else if (operation == TG_BYTES) {
            ByteSet set;
            for (u32 n = *word++; n; n--, word += 2) set |= ~ByteSet() >> (255 - word[1] + word[0]) << word[0];
            add_bytes(set);
        } else if (operation == TG_TOKENS) {
            add(Kind::Tokens, token_sets.size());
            token_sets.emplace_back();
            for (u32 n = *word++; n; n--, word += 2) token_sets.back().push_back({word[0], word[1]});
        } else if (operation == TG_CALL) {
            add(Kind::Call, calls.size());
            calls.push_back({word[0], word[1], word[2] > TG_LARGEST_BOUND ? UNBOUNDED : word[2]});
            word += 3;
        } else {
            u32 rule = *word++;
            bool is_empty = first == positions.size();
            if (!is_empty) positions.back().next = rule;
            alternatives.push_back({rule, is_empty ? rule : first});
            first = positions.size();
        }
    }
    return alternatives;
}

bool Program::can_pass(u32 position, bool empty) const {
    auto [kind, value, next] = positions[position];
    if (kind == Kind::Call) return calls[value].least <= calls[value].most;
    return !empty && (kind == Kind::Bytes ? byte_sets[value].any() : !token_sets[value].empty());
}

// The rules that match some text, or the empty text. An alternative waits at each call that is not yet
// known to, which makes this linear.
std::vector<bool> Program::rules_that_finish(const std::vector<Alternative> &alternatives, bool empty) const {
    std::vector<bool> finishes(rules.size());
    std::vector<std::vector<Alternative>> waiting(rules.size());
    std::vector<Alternative> ready = alternatives;
    while (!ready.empty()) {
        auto [rule, at] = ready.back();
        ready.pop_back();
        for (; at != rule && can_pass(at, empty); at = positions[at].next) {
            if (positions[at].kind == Kind::Call && call_at(at).least && !finishes[call_at(at).rule]) {
                waiting[call_at(at).rule].push_back({rule, at});
                break;
            }
        }
        if (at == rule && !finishes[rule]) {
            finishes[rule] = true;
            ready.insert(ready.end(), waiting[rule].begin(), waiting[rule].end());
        }
    }
    return finishes;
}

// Tarjan's strongly connected components, without recursion, as a chain of rules can be very long.
void Program::group_rules(const std::vector<std::vector<u32>> &leftmost) {
    std::vector<u32> order(rules.size(), NONE), lowest(rules.size()), explored(rules.size()), path, ungrouped;
    u32 visited = 0;
    auto visit = [&](u32 rule) {
        order[rule] = lowest[rule] = visited++;
        path.push_back(rule);
        ungrouped.push_back(rule);
    };
    for (u32 origin = 0; origin < rules.size(); origin++) {
        if (order[origin] == NONE) visit(origin);
        while (!path.empty()) {
            u32 rule = path.back();
            if (explored[rule] < leftmost[rule].size()) {
                u32 at = leftmost[rule][explored[rule]++];
                if (positions[at].kind != Kind::Call) continue;
                u32 callee = call_at(at).rule;
                if (order[callee] == NONE) {
                    visit(callee);
                } else if (rules[callee].group == NONE) {
                    lowest[rule] = std::min(lowest[rule], order[callee]);
                }
                continue;
            }
            path.pop_back();
            if (lowest[rule] < order[rule]) {
                lowest[path.back()] = std::min(lowest[path.back()], lowest[rule]);
                continue;
            }
            for (; rules[rule].group == NONE; ungrouped.pop_back()) rules[ungrouped.back()].group = openings.size();
            openings.emplace_back();
        }
    }
}

void Program::classify_bytes() {
    ByteSet borders(1);
    for (const ByteSet &set : byte_sets) borders |= set ^ (set << 1);
    for (int byte = 0; byte < 256; byte++) {
        if (borders[byte]) first_of_class.push_back(byte);
        class_of[byte] = first_of_class.size() - 1;
    }
}

} // namespace gbnf
