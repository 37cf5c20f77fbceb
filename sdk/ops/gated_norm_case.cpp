#include <algorithm>

#include "sdk/contract/norms.h"
#include "sdk/contract/op.h"
#include "sdk/ops/gated_norm.h"

namespace tf::sdk::contract {
namespace {

constexpr float kLargestGate = 8;
constexpr float kOpenGate = 32;  // its silu is exactly itself in fp32

formula::Values gated_norm_row(formula::Values y, formula::View gate, formula::View gain, size_t group_width) {
  for (size_t i = 0; i < y.size(); ++i) y[i] *= formula::silu(gate[i]);
  for (size_t first = 0; first < y.size(); first += group_width) {
    const std::span<double> group(&y[first], group_width);
    std::ranges::copy(formula::rms_norm(group, gain.subspan(first), kNormEpsilon), group.begin());
  }
  return y;
}

// k: a group's width; variant: the groups.
void gated_norm(Trial& trial) {
  const uint32_t rows = trial.shape().rows;
  const uint32_t group_width = trial.shape().k;
  const uint32_t groups = trial.shape().variant;
  const uint32_t width = groups * group_width;
  Table y = trial.rows("y", width, -2, 2);
  Table gate = trial.rows("gate", width + 36, -kLargestGate, kLargestGate);  // a part of a wider projection
  const Table gain = trial.random("gain", 1, width, -2, 2);
  const Precision precision = norm_precision(group_width, trial.on_cuda());
  trial.plant(y);
  if (trial.exact_sums()) {
    make_squares_exact(trial, y, group_width, precision);
    for (float& value : y.values) value /= kOpenGate;
    gate = Table(rows, gate.width, kOpenGate);
  }

  const Tensor output = trial.output(rows, width, Layout::kOperand);
  run_op(trial, pass_of(trial),
         GatedNorm{as_rows(trial.input(y, Layout::kOpenRows)), as_rows(trial.input(gate, Layout::kOpenRows)),
                   trial.input(gain.values), groups, kNormEpsilon, as_operand(output)});

  // The gate's error enters through the value, and again through the group's norm.
  const double gating = trial.exact_sums() ? 0 : gamma(2 * (silu_rounds(kLargestGate) + 1));
  trial.check(output, {.precision = precision}, row_by_row([&](uint32_t row) {
                using formula::widen;
                return normed(gated_norm_row(widen(y[row]), widen(gate[row]), widen(gain[0]), group_width), gating);
              }));
}

}  // namespace

void add_gated_norm_cases(Cases& cases) {
  add_norm_case(cases,
                {.name = "gated_norm",
                 .body = gated_norm,
                 .kernels = {"gated_norm_groups"},
                 .served = {{128, 0, 1024, 8}, {1, 0, 1024, 8}, {2048, 0, 1024, 8}, {3, 0, 960, 8}, {3, 0, 4096, 1}},
                 .small = {{9, 0, 36, 3}, {2, 0, 2048, 2}},
                 .tiles = {.k = {1024, 4, 4}},
                 .ops = {GatedNorm::kName}});
}

}  // namespace tf::sdk::contract
