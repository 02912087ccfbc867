// How a piece of a token's activations is rounded to bytes, and how those meet the weights.
//
// `Dot<Coding>` has:
//   Piece    32 bytes, the step that one unit of them stands for, and for weights with a base their `total`
//   round    fills a piece, given the factor that brings the token's largest activation to RANGE
//   operand  a quad of weights, as `add` takes it
//   start    a run's first sum, which takes off the weights' zero
//   add      adds the products of QUADS quads, from the quad `first` on
//   finish   the run's sum, times the step
//   TILE     how many tokens have room for their sums in the registers
#pragma once

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
#include "dots_native.h"
#else
#include "dots_avx2.h"
#endif
