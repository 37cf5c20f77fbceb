// What the cases of kernels with an RMS norm share.
#pragma once

#include <vector>

#include "sdk/contract/formula.h"
#include "sdk/contract/trial.h"

namespace tf::sdk::contract {

inline constexpr float kNormEpsilon = 1e-5F;

Precision norm_precision(uint32_t terms, bool on_cuda);
// A row of a norm's formula. `relative` is an error that its inputs bring with them.
std::vector<Expected> normed(const formula::Values& row, double relative = 0);
// For the sums gate: fills each run of `terms` values, and replays their squares.
void make_squares_exact(Trial& trial, Table& x, uint32_t terms, const Precision& precision);
// For the sums gate, where the output is bf16.
SumsMargin norm_margin();
// Adds the case for both targets, with how each of them sums.
void add_norm_case(Cases& cases, Case entry);

}  // namespace tf::sdk::contract
