// No sum crosses lanes, and every path takes the pieces in order through `multiply_piece`.
// So a token's result is the same to the bit, whatever other tokens are in its group.
#include "matrix.h"

#include <array>
#include <cmath>
#include <type_traits>
#include <utility>

#include "dots.h"
#include "formats.h"

namespace {

// More tokens than this share weights that are unpacked once.
constexpr int MOST_DIRECT = 3;
// A panel is the part of a band that stays in the first cache while all tokens pass.
constexpr int PIECES_IN_PANEL = 8;
// A panel is read in no order, so all of the next one must be on its way.
constexpr int PREFETCH_DISTANCE = 384 * BAND;

template <class Code>
using PieceOf = typename Dot<Code>::Piece;

// Between runs. The compiler would otherwise bunch the prefetches, and hold values in registers that the dots need.
INLINE void keep_order() { asm volatile("" ::: "memory"); }

// A piece of a band, decoded as it is read.
template <class Format>
struct Packed {
    const Format &block;
    int piece;

    INLINE Ints operand(int quad, int side) const {
        return Dot<typename Format::Code>::operand(block.quad(side, piece, quad));
    }
    INLINE Floats scale(int run, int side) const { return block.scale(side, piece, run); }
    INLINE Floats base(int side) const { return block.base(side, piece); }
};

// The same, decoded beforehand.
template <class Coding_>
struct Unpacked {
    using Code = Coding_;
    static constexpr int PIECES = 1;

    Ints operands[8][SIDES];
    Floats scales[Code::RUNS][SIDES], bases[SIDES];

    template <class Format>
    INLINE void take(Packed<Format> from) {
        UNROLLED for (int side = 0; side < SIDES; ++side) {
            UNROLLED for (int quad = 0; quad < 8; ++quad) operands[quad][side] = from.operand(quad, side);
            UNROLLED for (int run = 0; run < Code::RUNS; ++run) scales[run][side] = from.scale(run, side);
            if constexpr (Code::HAS_BASE) bases[side] = from.base(side);
        }
    }
    INLINE Ints operand(int quad, int side) const { return operands[quad][side]; }
    INLINE Floats scale(int run, int side) const { return scales[run][side]; }
    INLINE Floats base(int side) const { return bases[side]; }
};

template <class Format>
INLINE Packed<Format> piece_of(const Format &block, int piece) { return {block, piece}; }
template <class Code>
INLINE const Unpacked<Code> &piece_of(const Unpacked<Code> &piece, int) { return piece; }

template <class Format>
void unpack(const Format *block, int n_blocks, Unpacked<typename Format::Code> *to) {
    for (const Format *end = block + n_blocks; block < end; ++block) {
        UNROLLED for (int piece = 0; piece < Format::PIECES; ++piece, ++to) {
            to->take(piece_of(*block, piece));
            keep_order();
        }
    }
}

// Adds one piece's share to the sums of a tile, which is as many tokens as fit in the registers.
template <class Code, int TOKENS, class Weights>
INLINE void multiply_piece(const Weights &weights, const PieceOf<Code> *pieces, BandSums *__restrict sums) {
    using Arithmetic = Dot<Code>;
    constexpr int QUADS = Arithmetic::QUADS, QUADS_IN_RUN = 8 / Code::RUNS;
    UNROLLED for (int run = 0; run < Code::RUNS; ++run) {
        Ints dots[TOKENS][SIDES];
        UNROLLED for (int first = run * QUADS_IN_RUN; first < (run + 1) * QUADS_IN_RUN; first += QUADS) {
            Ints operands[SIDES][QUADS];
            UNROLLED for (int side = 0; side < SIDES; ++side) {
                UNROLLED for (int i = 0; i < QUADS; ++i) settle(operands[side][i] = weights.operand(first + i, side));
            }
            UNROLLED for (int token = 0; token < TOKENS; ++token) {
                UNROLLED for (int side = 0; side < SIDES; ++side) {
                    Ints &dot = dots[token][side];
                    if (first % QUADS_IN_RUN == 0) dot = Arithmetic::start(pieces[token], run);
                    settle(dot = Arithmetic::add(dot, operands[side], pieces[token], first));
                }
            }
        }
        UNROLLED for (int token = 0; token < TOKENS; ++token) {
            UNROLLED for (int side = 0; side < SIDES; ++side) {
                Floats sum = sums[token][side];
                if constexpr (Code::HAS_BASE) sum = fma(weights.base(side), splat(pieces[token].total), sum);
                const Floats dot = Arithmetic::finish(dots[token][side], pieces[token]);
                sums[token][side] = fma(dot, weights.scale(run, side), sum);
            }
        }
        keep_order();
    }
}

// Memory delivers only while requests are open, so they are spread evenly over the work.
struct Prefetcher {
    const char *next;
    int lines_at_a_time;

    INLINE void step() {
        for (int i = 0; i < lines_at_a_time; ++i, next += CACHE_LINE) __builtin_prefetch(next, 0, 2);
    }
};

// `Source` is a packed block, or an unpacked piece.
template <class Source, int TOKENS>
void multiply_tile(const Source *source, int n_pieces, const PieceOf<typename Source::Code> *pieces, int stride,
                   BandSums *sums, Prefetcher ahead) {
    for (const Source *end = source + n_pieces / Source::PIECES; source < end; ++source) {
        UNROLLED for (int piece = 0; piece < Source::PIECES; ++piece, pieces += stride) {
            ahead.step();
            multiply_piece<typename Source::Code, TOKENS>(piece_of(*source, piece), pieces, sums);
        }
    }
}

template <class Source, size_t... LESS_ONE>
constexpr auto tiles_by_width(std::index_sequence<LESS_ONE...>) {
    return std::array{multiply_tile<Source, LESS_ONE + 1>...};
}

// Takes a band a panel at a time, and gives that to each tile in turn.
template <class Format, class Source, int MOST_TOKENS>
void multiply_panels(const Format *block, int64_t n_pieces, const PieceOf<typename Format::Code> *pieces,
                     int n_tokens, BandSums *sums) {
    static constexpr auto TILES = tiles_by_width<Source>(std::make_index_sequence<MOST_TOKENS>());
    const int n_tiles = divide_up(n_tokens, MOST_TOKENS), narrow = n_tokens / n_tiles, n_wider = n_tokens % n_tiles;
    const int lines = divide_up(sizeof(Format), Format::PIECES * n_tiles * CACHE_LINE);
    Unpacked<typename Format::Code> unpacked[PIECES_IN_PANEL];
    for (int64_t first = 0; first < n_pieces; first += PIECES_IN_PANEL) {
        const int count = std::min<int64_t>(PIECES_IN_PANEL, n_pieces - first), n_blocks = count / Format::PIECES;
        const Source *panel;
        if constexpr (std::is_same_v<Source, Format>) {
            panel = block;
        } else {
            unpack(block, n_blocks, unpacked);
            panel = unpacked;
        }
        const char *ahead = reinterpret_cast<const char *>(block) + PREFETCH_DISTANCE;
        const char *far_enough = ahead + n_blocks * sizeof(Format);
        for (int tile = 0, token = 0; tile < n_tiles; ++tile, ahead += count * lines * CACHE_LINE) {
            const int width = narrow + (tile < n_wider);
            TILES[width - 1](panel, count, pieces + first * n_tokens + token, n_tokens, sums + token,
                             {ahead, ahead < far_enough ? lines : 0});
            token += width;
        }
        block += n_blocks;
    }
}

template <class Format>
void multiply(const void *band, int64_t n_pieces, const void *activations, int n_tokens, BandSums *sums) {
    using Code = typename Format::Code;
    const auto *blocks = static_cast<const Format *>(band);
    const auto *pieces = static_cast<const PieceOf<Code> *>(activations);
    std::memset(sums, 0, n_tokens * sizeof *sums);
    if constexpr (std::is_same_v<Format, Q8_0>) {
        // It has next to nothing to unpack.
        multiply_panels<Format, Format, Dot<Code>::TILE>(blocks, n_pieces, pieces, n_tokens, sums);
    } else if (n_tokens <= MOST_DIRECT) {
        multiply_panels<Format, Format, MOST_DIRECT>(blocks, n_pieces, pieces, n_tokens, sums);
    } else {
        multiply_panels<Format, Unpacked<Code>, Dot<Code>::TILE>(blocks, n_pieces, pieces, n_tokens, sums);
    }
}

template <class Code>
float round_token(const float *values, int64_t n_pieces, void *activations, int stride) {
    auto *pieces = static_cast<PieceOf<Code> *>(activations);
    const float found = largest_magnitude(values, n_pieces * PIECE);
    if (!std::isfinite(found)) {
        for (int64_t i = 0; i < n_pieces; ++i) pieces[i * stride] = {};
        return NAN;
    }
    // The floor keeps both the factor and its inverse finite.
    const float largest = std::max(found, 1e-30f), factor = Dot<Code>::RANGE / largest;
    for (int64_t i = 0; i < n_pieces; ++i) Dot<Code>::round(values + i * PIECE, factor, pieces[i * stride]);
    return largest / Dot<Code>::RANGE;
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
