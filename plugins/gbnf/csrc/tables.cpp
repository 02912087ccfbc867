#include "tables.h"

namespace gbnf {

Tables::Tables(const Program &program, const Vocabulary &vocabulary, const Mask &named)
    : automaton(program, vocabulary.longest_piece), vocabulary(vocabulary), named(named),
      runs(automaton, vocabulary.longest_piece) {}

State Tables::after_token(State state, u32 token) {
    if (token >= vocabulary.n_tokens) return DEAD;
    std::string_view piece = vocabulary.piece(token);
    State target = piece.empty() || (!named.empty() && has(named.data(), token)) ? DEAD : state;
    for (u8 byte : piece) target = automaton.next(target, byte);
    return automaton.takes_tokens(state) ? automaton.next_by_token(state, token, target) : target;
}

Span<u32> Tables::mask(State state) {
    state = automaton.blurred(state);
    auto known = mask_of_state.find(state);
    if (known != mask_of_state.end()) return masks[known->second];
    allow_text(state);
    allow_terminals(state);
    u32 id = masks.intern(words);
    mask_of_state[state] = id;
    return masks[id];
}

void Tables::allow_text(State state) {
    words.assign(vocabulary.n_words, 0);
    const Node &root = vocabulary.nodes[0];
    u32 first = root.first_child, end = first + root.n_children, space = vocabulary.find(" ");
    allow_run(state, false);
    walk(first, std::min(space, end), state);
    if (space != NONE) {
        walk(space + 1, end, state);
        allow_run(automaton.next(state, ' '), true);
        walk(space, space + 1, state);
    }
    for (auto [token, original] : vocabulary.duplicates) {
        if (has(words.data(), original)) add(words.data(), token);
    }
    for (size_t word = 0; word < named.size(); word++) words[word] &= ~named[word];
}

// Allows what the run from `state` decides, among the tokens with or without a leading space.
void Tables::allow_run(State state, bool space_led) {
    std::optional<Run> run = runs.from(state);
    has_run = run.has_value();
    if (!run) return;
    undecided = ~run->symbols;
    Mask &made_of = mask_of_symbols[run->symbols];
    if (made_of.empty()) made_of = vocabulary.tokens_made_of(run->symbols);
    const Mask &short_enough = vocabulary.no_longer_than[std::min<size_t>(run->length, vocabulary.no_longer_than.size() - 1)];
    u32 flip = space_led ? 0 : ~0u;
    for (size_t word = 0; word < words.size(); word++) {
        words[word] |= made_of[word] & short_enough[word] & (vocabulary.space_led[word] ^ flip);
    }
}

// Allows the tokens at and below the siblings from `first` to `end`, whose parent leads to `state`.
void Tables::walk(u32 first, u32 end, State state) {
    const State *row = automaton.row(state);
    const u8 *class_of = automaton.program.class_of;
    const Node *nodes = vocabulary.nodes.data();
    for (u32 index = first; index < end; index++) {
        if (has_run && (vocabulary.symbols_below[index] & undecided).none()) continue;
        const Node &node = nodes[index];
        State target = row[class_of[node.byte]];
        if (target == DEAD) continue;
        if (node.token != NONE) add(words.data(), node.token);
        // A leaf only needs to know that the byte is allowed, not where it leads.
        if (!node.n_children) continue;
        if (target == NONE) target = automaton.next(state, node.byte);
        walk(node.first_child, node.first_child + node.n_children, target);
    }
}

void Tables::allow_terminals(State state) {
    if (automaton.accepts(state)) {
        for (size_t word = 0; word < words.size(); word++) words[word] |= vocabulary.end_mask[word];
    }
    for (Item item : automaton.items(state)) {
        const Position &position = automaton.program.positions[item.position];
        if (position.kind != Kind::Tokens) continue;
        for (auto [low, high] : automaton.program.token_sets[position.value]) {
            automaton.work.spend(1 + (high - low) / 256);
            for (u32 word = low / 32; word <= high / 32; word++) {
                u32 from_low = word == low / 32 ? ~0u << low % 32 : ~0u;
                words[word] |= word == high / 32 ? from_low & ~0u >> (31 - high % 32) : from_low;
            }
        }
    }
}

const Forced &Tables::forced(State origin) {
    static const Forced nothing;
    if (only_byte(origin) < 0) return nothing;
    auto known = forced_at_state.find(origin);
    if (known != forced_at_state.end()) return known->second;

    Forced forced;
    State state = origin;
    for (int byte; forced.bytes.size() < TG_MOST_FORCED && (byte = only_byte(state)) >= 0;) {
        forced.bytes.push_back(static_cast<char>(byte));
        state = automaton.next(state, byte);
    }
    for (; forced.settled < forced.bytes.size(); forced.settled++) {
        u32 node = vocabulary.find(std::string_view(forced.bytes).substr(forced.settled));
        if (node != NONE && reaches_token(vocabulary.nodes[node], state)) break;
    }
    forced_bytes += sizeof(Forced) + forced.bytes.capacity();
    return forced_at_state[origin] = std::move(forced);
}

// The byte that must come next, or -1.
int Tables::only_byte(State state) {
    ByteSet live = automaton.live_bytes(state);
    if (automaton.accepts(state) || automaton.takes_tokens(state) || live.count() != 1) return -1;
    int byte = 0;
    while (!live[byte]) byte++;
    return byte;
}

// Whether a token below `parent` is allowed, with `state` reached by the bytes up to it.
bool Tables::reaches_token(const Node &parent, State state) {
    for (u32 index = 0; index < parent.n_children; index++) {
        const Node &node = vocabulary.nodes[parent.first_child + index];
        State target = automaton.next(state, node.byte);
        if (target != DEAD && (node.token != NONE || reaches_token(node, target))) return true;
    }
    return false;
}

size_t Tables::bytes() const {
    constexpr size_t MAP_ENTRY = 48;
    return automaton.bytes() + runs.bytes() + masks.bytes() + forced_bytes +
           (mask_of_symbols.size() + 1) * words.size() * sizeof(u32) +
           (mask_of_state.size() + forced_at_state.size()) * MAP_ENTRY;
}

} // namespace gbnf
