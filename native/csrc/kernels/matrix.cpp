// No sum crosses lanes, and every path takes the pieces in order through `multiply_piece`.
// So a token's result is the same to the bit, whatever other tokens are in its group.
#include "matrix.h"

#include <array>
#include <utility>

#include "dots.h"
#include "formats.h"

namespace {

// A tile is as many tokens as have their sums in registers.
constexpr int MOST_IN_TILE = REGISTERS == 16 ? 6 : 8;
// More tokens than this share weights that are unpacked once.
#ifndef DIRECT
#define DIRECT 4
#endif
constexpr int MOST_DIRECT = DIRECT;
constexpr int PIECES_IN_PANEL = 8;
#ifndef AHEAD
#define AHEAD 2048
#endif
constexpr int PREFETCH_DISTANCE = AHEAD;

template <class Code>
using PieceOf = typename Dot<Code>::Piece;

// A piece of a band, decoded as it is read.
template <class Format>
struct Packed {
    using Arithmetic = Dot<typename Format::Code>;
    const Format &block;
    int piece;

    INLINE Ints operand(int step, int side) const {
        constexpr int PER_QUAD = Arithmetic::STEPS / 8;
        return Arithmetic::operand(block.quad(side, piece, step / PER_QUAD), step % PER_QUAD);
    }
    INLINE Floats scale(int run, int side) const { return block.scale(side, piece, run); }
    INLINE Floats base(int side) const { return block.base(side, piece); }
};

// The same, decoded beforehand.
template <class Code>
struct Unpacked {
    Ints operands[Dot<Code>::STEPS][SIDES];
    Floats scales[Code::RUNS][SIDES], bases[SIDES];

    template <class Format>
    INLINE void take(Packed<Format> from) {
        UNROLLED for (int side = 0; side < SIDES; ++side) {
            UNROLLED for (int step = 0; step < Dot<Code>::STEPS; ++step) operands[step][side] = from.operand(step, side);
            UNROLLED for (int run = 0; run < Code::RUNS; ++run) scales[run][side] = from.scale(run, side);
            if constexpr (Code::HAS_BASE) bases[side] = from.base(side);
        }
    }
    INLINE Ints operand(int step, int side) const { return operands[step][side]; }
    INLINE Floats scale(int run, int side) const { return scales[run][side]; }
    INLINE Floats base(int side) const { return bases[side]; }
};

template <class Code, int TOKENS, class Weights>
INLINE void multiply_piece(const Weights &weights, const PieceOf<Code> *pieces, BandSums *__restrict sums) {
    using Arithmetic = Dot<Code>;
    constexpr int STEPS_IN_RUN = Arithmetic::STEPS / Code::RUNS;
    UNROLLED for (int run = 0; run < Code::RUNS; ++run) {
        Ints dots[TOKENS][SIDES];
        UNROLLED for (int i = 0; i < STEPS_IN_RUN; ++i) {
            const int step = run * STEPS_IN_RUN + i;
            Ints operands[SIDES];
            UNROLLED for (int side = 0; side < SIDES; ++side) settle(operands[side] = weights.operand(step, side));
            UNROLLED for (int token = 0; token < TOKENS; ++token) {
                const Ints values = splat(load<int32_t>(reinterpret_cast<const char *>(pieces[token].values) + 4 * step));
                UNROLLED for (int side = 0; side < SIDES; ++side) {
                    Ints &dot = dots[token][side];
                    dot = Arithmetic::add(i ? dot : Arithmetic::start(pieces[token], run), operands[side], values);
                    settle(dot);
                }
            }
        }
        UNROLLED for (int token = 0; token < TOKENS; ++token) {
            UNROLLED for (int side = 0; side < SIDES; ++side) {
                Floats sum = sums[token][side];
                if constexpr (Code::HAS_BASE) sum = fma(weights.base(side), splat(pieces[token].total), sum);
                sums[token][side] = fma(Arithmetic::finish(dots[token][side], pieces[token]), weights.scale(run, side), sum);
            }
        }
    }
}

INLINE void prefetch(const void *from, int first_line, int end_line) {
    for (int line = first_line; line < end_line; ++line) {
        __builtin_prefetch(static_cast<const char *>(from) + PREFETCH_DISTANCE + line * CACHE_LINE);
    }
}

template <class Format, int TOKENS>
void multiply_directly(const Format *block, int64_t n_pieces, const PieceOf<typename Format::Code> *pieces,
                       BandSums *__restrict sums) {
    constexpr int LINES = divide_up(sizeof(Format), CACHE_LINE), PIECES = Format::PIECES;
    for (const Format *end = block + n_pieces / PIECES; block < end; ++block) {
        UNROLLED for (int piece = 0; piece < PIECES; ++piece, pieces += TOKENS) {
            prefetch(block, LINES * piece / PIECES, LINES * (piece + 1) / PIECES);
            multiply_piece<typename Format::Code, TOKENS>(Packed<Format>{*block, piece}, pieces, sums);
        }
    }
}

// Memory delivers only while requests are open, so each piece of each tile asks for `lines` more.
template <class Code, int TOKENS>
void multiply_tile(const Unpacked<Code> *panel, int n_pieces, const PieceOf<Code> *pieces, int stride,
                   BandSums *sums, const char *packed, int lines) {
    for (int piece = 0; piece < n_pieces; ++piece, pieces += stride, packed += lines * CACHE_LINE) {
        prefetch(packed, 0, lines);
        multiply_piece<Code, TOKENS>(panel[piece], pieces, sums);
        // Without this the compiler would hold `sums` in registers that the dots need.
        asm volatile("" ::: "memory");
    }
}

template <class Format, size_t... LESS_ONE>
constexpr auto direct_by_width(std::index_sequence<LESS_ONE...>) {
    return std::array{multiply_directly<Format, LESS_ONE + 1>...};
}

template <class Code, size_t... LESS_ONE>
constexpr auto tiles_by_width(std::index_sequence<LESS_ONE...>) {
    return std::array{multiply_tile<Code, LESS_ONE + 1>...};
}

template <class Format>
void multiply_by_panels(const Format *block, int64_t n_pieces, const PieceOf<typename Format::Code> *pieces,
                        int n_tokens, BandSums *sums) {
    using Code = typename Format::Code;
    static constexpr auto TILES = tiles_by_width<Code>(std::make_index_sequence<MOST_IN_TILE>());
    const int n_tiles = divide_up(n_tokens, MOST_IN_TILE), narrow = n_tokens / n_tiles, n_wider = n_tokens % n_tiles;
    const int lines = divide_up(sizeof(Format), Format::PIECES * n_tiles * CACHE_LINE);
    Unpacked<Code> panel[PIECES_IN_PANEL];
    for (int64_t first = 0; first < n_pieces; first += PIECES_IN_PANEL) {
        const int count = std::min<int64_t>(PIECES_IN_PANEL, n_pieces - first);
        const char *packed = reinterpret_cast<const char *>(block);
        for (int at = 0; at < count; at += Format::PIECES, ++block) {
            UNROLLED for (int piece = 0; piece < Format::PIECES; ++piece) panel[at + piece].take(Packed<Format>{*block, piece});
        }
        for (int tile = 0, token = 0; tile < n_tiles; ++tile) {
            const int width = narrow + (tile < n_wider), asked = packed < reinterpret_cast<const char *>(block) ? lines : 0;
            TILES[width - 1](panel, count, pieces + first * n_tokens + token, n_tokens, sums + token, packed, asked);
            token += width;
            packed += count * asked * CACHE_LINE;
        }
    }
}

template <class Format>
void multiply(const void *band, int64_t n_pieces, const void *activations, int n_tokens, BandSums *sums) {
    static constexpr auto DIRECT_ = direct_by_width<Format>(std::make_index_sequence<MOST_DIRECT>());
    const auto *blocks = static_cast<const Format *>(band);
    const auto *pieces = static_cast<const PieceOf<typename Format::Code> *>(activations);
    std::memset(sums, 0, n_tokens * sizeof *sums);
    if (n_tokens <= MOST_DIRECT) return DIRECT_[n_tokens - 1](blocks, n_pieces, pieces, sums);
    multiply_by_panels(blocks, n_pieces, pieces, n_tokens, sums);
}

template <class Code>
float round_token(const float *values, int64_t n_pieces, void *activations, int stride) {
    // The floor keeps both the factor and its inverse finite.
    const float found = largest_magnitude(values, n_pieces * PIECE), largest = std::max(found, 1e-30f);
    const float factor = Dot<Code>::RANGE / largest;
    auto *piece = static_cast<PieceOf<Code> *>(activations);
    for (int64_t i = 0; i < n_pieces; ++i, piece += stride) {
        if (std::isfinite(found)) {
            Dot<Code>::round(values + i * PIECE, factor, *piece);
        } else {
            *piece = {};
        }
    }
    return std::isfinite(found) ? largest / Dot<Code>::RANGE : NAN;
}

template <class Format>
constexpr MatrixKernel KERNEL = {Format::LAYOUT, sizeof(PieceOf<typename Format::Code>),
                                 round_token<typename Format::Code>, multiply<Format>};

}  // namespace

const MatrixKernel *matrix_kernel(ggml_type type) {
    switch (type) {
        case GGML_TYPE_Q4_0: return &KERNEL<Q4_0>;
        case GGML_TYPE_Q4_1: return &KERNEL<Q4_1>;
        case GGML_TYPE_Q5_0: return &KERNEL<Q5_0>;
        case GGML_TYPE_Q5_1: return &KERNEL<Q5_1>;
        case GGML_TYPE_Q8_0: return &KERNEL<Q8_0>;
        case GGML_TYPE_Q4_K: return &KERNEL<Q4_K>;
        case GGML_TYPE_Q5_K: return &KERNEL<Q5_K>;
        case GGML_TYPE_Q6_K: return &KERNEL<Q6_K>;
        case GGML_TYPE_IQ4_NL: return &KERNEL<IQ4_NL>;
        case GGML_TYPE_IQ4_XS: return &KERNEL<IQ4_XS>;
        default: return nullptr;
    }
}
