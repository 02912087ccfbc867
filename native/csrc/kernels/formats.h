// How each of ggml's types is read once it is packed. A vector's lane is one row of the matrix.
//
// A band is BAND rows, whose blocks are interleaved: first each 16-bit field of the block for all rows, then each
// 32-bit word. No byte changes, so every format decodes in its lanes as ggml-quants.c does for a single row.
// A piece is 32 weights of a row, and a quad is four of them, one in each byte of a lane.
#pragma once
#include "matrix.h"

// A weight is scale * (q - ZERO) + base. Where BITS is 8, q is signed. A run of weights shares one scale.
template <int BITS_, int ZERO_, bool HAS_BASE_, int RUNS_ = 1>
struct Coding {
    static constexpr int BITS = BITS_, ZERO = ZERO_, RUNS = RUNS_;
    static constexpr bool HAS_BASE = HAS_BASE_;
};

template <class Coding_, int PIECES_, int HALVES, int WORDS, bool HALVES_FIRST = true>
struct Block {
    using Code = Coding_;
    static constexpr int PIECES = PIECES_;
    static constexpr BlockLayout LAYOUT = {HALVES, WORDS, HALVES_FIRST};

    uint16_t halves[HALVES][BAND];
    uint32_t words[WORDS][BAND];

    // `side` says which of the band's two vectors.
    INLINE Floats half(int side, int index) const { return load_halves(&halves[index][side * LANES]); }
    INLINE Words word(int side, int index) const { return load<Words>(&words[index][side * LANES]); }
};

// In each byte, moves `count` bits and clears the others.
INLINE Words move_bits(Words bytes, int from, int count, int to = 0) {
    return (from > to ? bytes >> (from - to) : bytes << (to - from)) & (((1u << count) - 1) << to) * 0x01010101u;
}
INLINE Words nibbles(Words bytes, int high) { return move_bits(bytes, 4 * high, 4); }
INLINE Floats signed_byte(Words bytes, int index) { return to_floats(Ints(bytes << (24 - 8 * index)) >> 24); }

// The bits of one quad, from a word with a bit for each of 32 weights, as the fifth bits of its bytes.
INLINE Words fifth_bits(Words bits, int quad) { return ((bits >> 4 * quad) & 15) * 0x02040810u & 0x10101010u; }

constexpr int8_t IQ4_VALUES[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

struct Q8_0 : Block<Coding<8, 0, false>, 1, 1, 8> {
    INLINE Words quad(int side, int, int i) const { return word(side, i); }
    INLINE Floats scale(int side, int, int) const { return half(side, 0); }
};

struct Q4_0 : Block<Coding<4, 8, false>, 1, 1, 4> {
    INLINE Words quad(int side, int, int i) const { return nibbles(word(side, i % 4), i / 4); }
    INLINE Floats scale(int side, int, int) const { return half(side, 0); }
};

// Files of the usual types hold these four too, as where a row's length is no multiple of 256.
struct Q4_1 : Block<Coding<4, 0, true>, 1, 2, 4> {
    INLINE Words quad(int side, int, int i) const { return nibbles(word(side, i % 4), i / 4); }
    INLINE Floats scale(int side, int, int) const { return half(side, 0); }
    INLINE Floats base(int side, int) const { return half(side, 1); }
};

struct Q5_0 : Block<Coding<5, 16, false>, 1, 1, 5> {
    INLINE Words quad(int side, int, int i) const {
        return nibbles(word(side, 1 + i % 4), i / 4) | fifth_bits(word(side, 0), i);
    }
    INLINE Floats scale(int side, int, int) const { return half(side, 0); }
};

// Five bits are centred on zero so that their sums fit in 16 bits, and the base makes up for it.
struct Q5_1 : Block<Coding<5, 16, true>, 1, 2, 5> {
    INLINE Words quad(int side, int, int i) const {
        return nibbles(word(side, 1 + i % 4), i / 4) | fifth_bits(word(side, 0), i);
    }
    INLINE Floats scale(int side, int, int) const { return half(side, 0); }
    INLINE Floats base(int side, int) const { return fma(half(side, 0), splat(16.0f), half(side, 1)); }
};

struct IQ4_NL : Block<Coding<8, 0, false>, 1, 1, 4> {
    INLINE Words quad(int side, int, int i) const { return look_up(IQ4_VALUES, nibbles(word(side, i % 4), i / 4)); }
    INLINE Floats scale(int side, int, int) const { return half(side, 0); }
};

struct IQ4_XS : Block<Coding<8, 0, false>, 8, 2, 33> {
    INLINE Words quad(int side, int piece, int i) const {
        return look_up(IQ4_VALUES, nibbles(word(side, 1 + 4 * piece + i % 4), i / 4));
    }
    INLINE Floats scale(int side, int piece, int) const {
        typedef uint16_t Shorts __attribute__((vector_size(2 * LANES)));
        const Words high = __builtin_convertvector(load<Shorts>(&halves[1][side * LANES]), Words);
        const Words six_bits = ((word(side, 0) >> 4 * piece) & 15) | ((high >> 2 * piece) & 3) << 4;
        return half(side, 0) * to_floats(Ints(six_bits) - 32);
    }
};

// Q4_K and Q5_K start with three words that hold a scale and a minimum of six bits for each piece.
template <class Coding_, int WORDS>
struct WithMinimums : Block<Coding_, 8, 2, WORDS> {
    INLINE Floats scale(int side, int piece, int) const { return this->half(side, 0) * six_bits(side, piece, 0); }
    INLINE Floats minimum(int side, int piece) const { return this->half(side, 1) * six_bits(side, piece, 1); }

    INLINE Floats six_bits(int side, int piece, int which) const {
        const Words own = this->word(side, which), shared = this->word(side, 2);
        const Words bytes = piece < 4 ? own : nibbles(shared, which) | move_bits(own, 6, 2, 4);
        return to_floats(Ints((bytes >> 8 * (piece % 4)) & 63));
    }
};

struct Q4_K : WithMinimums<Coding<4, 0, true>, 35> {
    INLINE Words quad(int side, int piece, int i) const {
        return nibbles(word(side, 3 + piece / 2 * 8 + i), piece % 2);
    }
    INLINE Floats base(int side, int piece) const { return -minimum(side, piece); }
};

struct Q5_K : WithMinimums<Coding<5, 16, true>, 43> {
    INLINE Words quad(int side, int piece, int i) const {
        return nibbles(word(side, 11 + piece / 2 * 8 + i), piece % 2) | move_bits(word(side, 3 + i), piece, 1, 4);
    }
    INLINE Floats base(int side, int piece) const {
        return fma(scale(side, piece, 0), splat(16.0f), -minimum(side, piece));
    }
};

struct Q6_K : Block<Coding<6, 32, false, 2>, 8, 1, 52, false> {
    INLINE Words quad(int side, int piece, int i) const {
        const int outer = piece / 4, inner = piece % 4;
        return nibbles(word(side, 16 * outer + inner % 2 * 8 + i), inner / 2) |
               move_bits(word(side, 32 + 8 * outer + i), 2 * inner, 2, 4);
    }
    INLINE Floats scale(int side, int piece, int run) const {
        return half(side, 0) * signed_byte(word(side, 48 + piece / 2), piece % 2 * 2 + run);
    }
};
