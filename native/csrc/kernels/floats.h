// What attention needs of floats: a small matrix product, a transposition and the exponential.
#pragma once
#include <algorithm>
#include <array>
#include <utility>

#include "simd.h"

constexpr int STRIP = 2 * LANES;

struct Matrix {
    float *data;
    int64_t stride;

    INLINE float *row(int64_t index) const { return data + index * stride; }
    INLINE Matrix from(int64_t top, int64_t left) const { return {row(top) + left, stride}; }
};

// One strip of columns of left * right, for ROWS rows. Each sum takes its terms in order.
template <bool ADDS, int ROWS>
void multiply_strip(Matrix left, Matrix right, int depth, Matrix result) {
    Floats sums[ROWS][2];
    UNROLLED for (int row = 0; row < ROWS; ++row) {
        UNROLLED for (int i = 0; i < 2; ++i) sums[row][i] = ADDS ? load<Floats>(result.row(row) + i * LANES) : Floats{};
    }
    _Pragma("GCC unroll 4") for (int at = 0; at < depth; ++at) {
        const Floats terms[2] = {load<Floats>(right.row(at)), load<Floats>(right.row(at) + LANES)};
        UNROLLED for (int row = 0; row < ROWS; ++row) {
            UNROLLED for (int i = 0; i < 2; ++i) sums[row][i] = fma(splat(left.row(row)[at]), terms[i], sums[row][i]);
        }
    }
    UNROLLED for (int row = 0; row < ROWS; ++row) {
        UNROLLED for (int i = 0; i < 2; ++i) store(result.row(row) + i * LANES, sums[row][i]);
    }
}

template <bool ADDS, size_t... LESS_ONE>
constexpr auto strips_by_height(std::index_sequence<LESS_ONE...>) {
    return std::array{multiply_strip<ADDS, LESS_ONE + 1>...};
}

// Sets `result` to left * right, or adds that to it. `n_columns` is a multiple of STRIP.
template <bool ADDS>
void multiply_floats(Matrix left, Matrix right, int n_rows, int depth, int n_columns, Matrix result) {
    constexpr int MOST_ROWS = REGISTERS == 16 ? 6 : 8;
    static constexpr auto STRIPS = strips_by_height<ADDS>(std::make_index_sequence<MOST_ROWS>());
    for (int row = 0, left_over = divide_up(n_rows, MOST_ROWS); left_over > 0; --left_over) {
        const int height = divide_up(n_rows - row, left_over);
        for (int column = 0; column < n_columns; column += STRIP) {
            STRIPS[height - 1](left.from(row, 0), right.from(0, column), depth, result.from(row, column));
        }
        row += height;
    }
}

// `n_rows` is a multiple of LANES, and `n_columns` of four.
inline void transpose(Matrix source, int n_rows, int n_columns, Matrix result) {
    for (int row = 0; row < n_rows; row += LANES) {
        for (int column = 0; column < n_columns; column += 4) {
            Floats fours[4];
            UNROLLED for (int i = 0; i < 4; ++i) fours[i] = load_fours(source.row(row + i) + column, 4 * source.stride);
            const Floats even[2] = {zip_low(fours[0], fours[2]), zip_high(fours[0], fours[2])};
            const Floats odd[2] = {zip_low(fours[1], fours[3]), zip_high(fours[1], fours[3])};
            UNROLLED for (int i = 0; i < 2; ++i) {
                store(result.row(column + 2 * i) + row, zip_low(even[i], odd[i]));
                store(result.row(column + 2 * i + 1) + row, zip_high(even[i], odd[i]));
            }
        }
    }
}

constexpr float LEAST_EXPONENT = -40;

// e^x from LEAST_EXPONENT to 0, as 2^n times a Taylor series of the rest. NaN stays NaN.
INLINE Floats exponential(Floats x) {
    // Adding this leaves a rounded number in the low bits.
    constexpr float ROUNDER = 0x1.8p23f, LN_2 = 0.69314718f;
    const Floats shifted = fma(x, splat(1 / LN_2), splat(ROUNDER)), rest = fma(shifted - ROUNDER, splat(-LN_2), x);
    constexpr float TERMS[] = {1 / 120.0f, 1 / 24.0f, 1 / 6.0f, 1 / 2.0f, 1, 1};
    Floats series = splat(1 / 720.0f);
    UNROLLED for (const float term : TERMS) series = fma(series, rest, splat(term));
    return series * Floats((Words(shifted) + 127) << 23);
}

INLINE Floats hyperbolic_tangent(Floats x) {
    const Words sign = Words(x) & 0x80000000u;
    const Floats exponent = -2 * magnitude(x);
    const Floats power = select(exponent < LEAST_EXPONENT, Floats{}, exponential(exponent));
    return Floats(Words((1 - power) / (1 + power)) | sign);
}

INLINE float largest_lane(Floats values) {
    float largest = values[0];
    for (int lane = 1; lane < LANES; ++lane) largest = std::max(largest, values[lane]);
    return largest;
}
