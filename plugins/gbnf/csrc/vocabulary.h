// The tokens as a trie of bytes, and indexed by the characters that they hold. A leading space is not
// counted among those: most words have one, and grammars often treat it apart from the word.
#pragma once

#include <bitset>
#include <string>

#include "interner.h"

namespace gbnf {

using Mask = std::vector<u32>;

inline bool has(const u32 *mask, u32 token) { return mask[token / 32] >> (token % 32) & 1; }
inline void add(u32 *mask, u32 token) { mask[token / 32] |= 1u << (token % 32); }

// A set of characters: one bit for each of ASCII, except that two are put to other uses.
using Symbols = std::bitset<128>;
constexpr int IRREGULAR = 0; // broken UTF-8, great length, or one of the two displaced characters
constexpr int WIDE = 1;      // any character of several bytes; a token may end within one
constexpr int FIRST_ASCII = 2;

// The well-formed sequences of several bytes. Any byte after the second is from 0x80 to 0xBF.
struct WideForm {
    u8 first_low, first_high, second_low, second_high, length;
};
constexpr WideForm WIDE_FORMS[] = {
    {0xC2, 0xDF, 0x80, 0xBF, 2}, {0xE0, 0xE0, 0xA0, 0xBF, 3}, {0xE1, 0xEC, 0x80, 0xBF, 3},
    {0xED, 0xED, 0x80, 0x9F, 3}, {0xEE, 0xEF, 0x80, 0xBF, 3}, {0xF0, 0xF0, 0x90, 0xBF, 4},
    {0xF1, 0xF3, 0x80, 0xBF, 4}, {0xF4, 0xF4, 0x80, 0x8F, 4},
};

struct Node {
    u32 first_child, token;
    uint16_t n_children;
    u8 byte;
};

class Vocabulary {
  public:
    Vocabulary(const char *pieces, Span<u32> lengths, const u32 *end_mask);

    std::string_view piece(u32 token) const {
        return std::string_view(text).substr(offsets[token], offsets[token + 1] - offsets[token]);
    }
    // The node that `bytes` lead to, or NONE.
    u32 find(std::string_view bytes) const;
    Mask tokens_made_of(Symbols symbols) const;

    u32 n_tokens, n_words, longest_piece = 0;
    Mask end_mask, space_led;
    std::vector<Node> nodes;            // the root is node 0, and siblings are adjacent
    std::vector<Symbols> symbols_below; // for each node, those of all the tokens that pass through it
    std::vector<std::pair<u32, u32>> duplicates; // a token, and the one in the trie with the same bytes
    std::vector<Mask> no_longer_than;            // by the number of characters

  private:
    Symbols index_token(u32 token);
    Symbols build(u32 node, const u32 *first, const u32 *last, size_t depth);

    std::string text;
    std::vector<size_t> offsets;
    std::vector<Mask> holding; // by symbol
};

} // namespace gbnf
