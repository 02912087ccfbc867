#include "runs.h"

namespace gbnf {

// With fewer symbols the walk is short anyway, and with more states or work the search costs more than it saves.
constexpr size_t FEWEST_SYMBOLS = 16, MOST_STATES = 512, MOST_WORK = TG_WORK_LIMIT / 100;

std::optional<Run> Runs::from(State state) {
    if (live_ascii(state).count() < FEWEST_SYMBOLS) return {};
    // The first character is often special, as where a keyword could start, so the second is tried too.
    auto [symbols, second] = widest_step(state);
    Symbols later = widest_step(second).first;
    std::optional<Run> run;
    if (later.count() > symbols.count()) run = within(later.set(WIDE), state);
    return run ? run : within(symbols.set(WIDE), state);
}

// Narrows `symbols` until they make a run.
std::optional<Run> Runs::within(Symbols symbols, State state) {
    // `level` holds every state that `length` of the symbols can lead to.
    std::vector<State> level{state}, seen{state}, following;
    for (u32 length = 0; length < horizon; length++) {
        Symbols in_all = symbols, in_any;
        for (State member : level) {
            Symbols live = live_ascii(member);
            in_any |= live.set(WIDE, (automaton.live_bytes(member) >> 128).any());
            in_all &= live.set(WIDE, symbols[WIDE] && after_wide(member) != DEAD);
        }
        if ((in_any & symbols).none()) return Run{symbols, length};
        symbols = in_all;
        if (symbols.count() < FEWEST_SYMBOLS || seen.size() > MOST_STATES || automaton.work.spent > MOST_WORK) return {};

        following.clear();
        for (State member : level) {
            State previous = symbols[WIDE] ? after_wide(member) : DEAD;
            if (previous != DEAD) following.push_back(automaton.blurred(previous));
            for (int byte = FIRST_ASCII; byte < 128; byte++) {
                if (!symbols[byte] || automaton.next(member, byte) == previous) continue;
                previous = automaton.next(member, byte);
                following.push_back(automaton.blurred(previous));
            }
        }
        sort_unique(following);
        size_t n_seen = seen.size();
        for (State member : following) {
            if (std::find(seen.begin(), seen.end(), member) == seen.end()) seen.push_back(member);
        }
        if (seen.size() == n_seen) break;
        level.swap(following);
    }
    return Run{symbols, UNBOUNDED};
}

// The largest set of ASCII characters that lead to one state, and that state.
std::pair<Symbols, State> Runs::widest_step(State state) {
    std::vector<std::pair<Symbols, State>> steps{{{}, DEAD}};
    for (int byte = FIRST_ASCII; byte < 128; byte++) {
        State target = automaton.next(state, byte);
        if (target == DEAD) continue;
        auto step = std::find_if(steps.begin(), steps.end(), [&](auto &other) { return other.second == target; });
        if (step == steps.end()) step = steps.insert(step, {{}, target});
        step->first.set(byte);
    }
    return *std::max_element(steps.begin(), steps.end(),
                             [](auto &a, auto &b) { return a.first.count() < b.first.count(); });
}

Symbols Runs::live_ascii(State state) {
    ByteSet live = automaton.live_bytes(state), word(UINT64_MAX);
    Symbols symbols = Symbols((live >> 64 & word).to_ullong()) << 64 | Symbols((live & word).to_ullong());
    return symbols.reset(IRREGULAR).reset(WIDE);
}

// The one state that every wide character leads to, or DEAD if there is no such state.
State Runs::after_wide(State state) {
    if (state >= wide_targets.size()) wide_targets.resize(2 * state, NONE);
    if (wide_targets[state] != NONE) return wide_targets[state];
    State common = NONE;
    for (const WideForm &form : WIDE_FORMS) {
        State target = after_any_of(state, form.first_low, form.first_high);
        target = after_any_of(target, form.second_low, form.second_high);
        for (int index = 2; index < form.length; index++) target = after_any_of(target, 0x80, 0xBF);
        common = common == NONE || common == target ? target : DEAD;
        if (common == DEAD) break;
    }
    return wide_targets[state] = common;
}

State Runs::after_any_of(State state, u8 low, u8 high) {
    const Program &program = automaton.program;
    State target = automaton.next(state, low);
    for (int index = program.class_of[low] + 1; index <= program.class_of[high]; index++) {
        if (automaton.next(state, program.first_of_class[index]) != target) return DEAD;
    }
    return target;
}

} // namespace gbnf
