#include "vocabulary.h"

namespace gbnf {

namespace {

constexpr size_t LONGEST_REGULAR = 256;

// The length of the wide character that `bytes` start with or are the start of, or 0.
size_t wide_length(std::string_view bytes) {
    auto within = [&](size_t index, u8 low, u8 high) {
        return index >= bytes.size() || (low <= u8(bytes[index]) && u8(bytes[index]) <= high);
    };
    for (const WideForm &form : WIDE_FORMS) {
        bool fits = within(0, form.first_low, form.first_high) && within(1, form.second_low, form.second_high);
        for (size_t index = 2; index < form.length; index++) fits = fits && within(index, 0x80, 0xBF);
        if (fits) return form.length;
    }
    return 0;
}

} // namespace

Vocabulary::Vocabulary(const char *pieces, Span<u32> lengths, const u32 *ends)
    : n_tokens(lengths.size), n_words((n_tokens + 31) / 32), end_mask(ends, ends + n_words), space_led(n_words),
      nodes(1), symbols_below(1), no_longer_than(1, Mask(n_words)), offsets(1), holding(Symbols().size(), Mask(n_words)) {
    std::vector<u32> sorted;
    for (u32 token = 0; token < n_tokens; token++) {
        u32 length = lengths.first[token];
        offsets.push_back(offsets.back() + length);
        longest_piece = std::max(longest_piece, length);
        if (length) {
            sorted.push_back(token);
        } else {
            add(holding[IRREGULAR].data(), token);
        }
    }
    text.assign(pieces, offsets.back());
    std::sort(sorted.begin(), sorted.end(), [&](u32 a, u32 b) { return piece(a) < piece(b); });
    build(0, sorted.data(), sorted.data() + sorted.size(), 0);
    for (size_t length = 1; length < no_longer_than.size(); length++) {
        for (u32 word = 0; word < n_words; word++) no_longer_than[length][word] |= no_longer_than[length - 1][word];
    }
}

// The tokens from `first` to `last` share the `depth` bytes that lead to `node`.
Symbols Vocabulary::build(u32 node, const u32 *first, const u32 *last, size_t depth) {
    Symbols symbols;
    nodes[node].token = NONE;
    for (; first != last && piece(*first).size() == depth; first++) {
        symbols |= index_token(*first);
        if (nodes[node].token == NONE) {
            nodes[node].token = *first;
        } else {
            duplicates.push_back({*first, nodes[node].token});
        }
    }
    u32 child = nodes[node].first_child = nodes.size();
    for (const u32 *token = first; token != last; token++) {
        u8 byte = piece(*token)[depth];
        if (token == first || byte != nodes.back().byte) nodes.push_back({0, NONE, 0, byte});
    }
    nodes[node].n_children = nodes.size() - child;
    symbols_below.resize(nodes.size());
    for (; first != last; child++) {
        u8 byte = nodes[child].byte;
        const u32 *end = std::partition_point(first, last, [&](u32 t) { return u8(piece(t)[depth]) == byte; });
        symbols |= build(child, first, end, depth + 1);
        first = end;
    }
    return symbols_below[node] = symbols;
}

Symbols Vocabulary::index_token(u32 token) {
    std::string_view bytes = piece(token);
    if (bytes[0] == ' ') {
        add(space_led.data(), token);
        bytes.remove_prefix(1);
    }
    Symbols symbols;
    auto note = [&](int symbol) {
        symbols.set(symbol);
        add(holding[symbol].data(), token);
    };
    size_t n_characters = 0;
    for (size_t offset = 0; offset < bytes.size(); n_characters++) {
        u8 byte = bytes[offset];
        size_t wide = byte < 0x80 ? 0 : wide_length(bytes.substr(offset));
        note(wide ? WIDE : FIRST_ASCII <= byte && byte < 0x80 ? byte : IRREGULAR);
        offset += wide ? wide : 1;
    }
    if (n_characters > LONGEST_REGULAR) {
        note(IRREGULAR);
    } else {
        while (no_longer_than.size() <= n_characters) no_longer_than.emplace_back(n_words);
        add(no_longer_than[n_characters].data(), token);
    }
    return symbols;
}

u32 Vocabulary::find(std::string_view bytes) const {
    u32 node = 0;
    for (u8 byte : bytes) {
        auto first = nodes.begin() + nodes[node].first_child, last = first + nodes[node].n_children;
        auto child = std::partition_point(first, last, [&](const Node &other) { return other.byte < byte; });
        if (child == last || child->byte != byte) return NONE;
        node = child - nodes.begin();
    }
    return node;
}

Mask Vocabulary::tokens_made_of(Symbols symbols) const {
    Mask mask(n_words, ~0u);
    if (n_tokens % 32) mask.back() >>= 32 - n_tokens % 32;
    for (size_t symbol = 0; symbol < symbols.size(); symbol++) {
        if (symbols[symbol]) continue;
        for (size_t word = 0; word < mask.size(); word++) mask[word] &= ~holding[symbol][word];
    }
    return mask;
}

} // namespace gbnf
