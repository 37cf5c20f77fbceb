#include "sdk/contract/formula.h"
#include "sdk/contract/op.h"
#include "sdk/drafters/lilicorr/block_conv.h"
#include "sdk/drafters/lilicorr/lane_cases.h"

namespace tf::sdk::contract {
namespace {

// One row. `before` is empty for a block's first. base: [2 taps, width]; deltas: [2 taps, groups].
formula::Values convolved(formula::View x, formula::View before, formula::View base, formula::View deltas) {
  const size_t groups = deltas.size() / 2;
  const auto tap = [&](size_t age, size_t i) {
    return base[age * x.size() + i] + deltas[age * groups + i / (x.size() / groups)];
  };
  formula::Values out(x.size());
  for (size_t i = 0; i < x.size(); ++i) out[i] = tap(0, i) * x[i] + (before.empty() ? 0 : tap(1, i) * before[i]);
  return out;
}

// n: the width; k: a block's rows; variant: the side, which writes an operand (0) or adds to sums (1).
void block_conv(Trial& trial) {
  const Shape& shape = trial.shape();
  const uint32_t side = shape.variant;
  const size_t groups = shape.n % 16 == 0 ? shape.n / 16 : shape.n;
  const bool adds = side == 1;
  const Table x = rows_of_lanes(trial, "x", shape.k, shape.n, 4, true);
  const Table deltas = rows_of_lanes(trial, "deltas", shape.k, 4 * groups, 1);
  const Table sums = rows_of_lanes(trial, "sums", shape.k, shape.n, adds ? 4 : 0);
  const Table base = trial.random("base", 2, 2 * shape.n, -1, 1);

  const Tensor output = adds ? trial.state(sums, Layout::kRows) : trial.output(x.rows, x.width, Layout::kOperand);
  run_op(trial, {.rows = x.rows},
         ConvolveBlocks{as_rows(trial.input(x, Layout::kOpenRows)), as_rows(trial.input(deltas, Layout::kOpenRows)),
                        trial.input(base.values), side, shape.k, adds ? Operand{} : as_operand(output),
                        adds ? as_rows(output) : Rows{}});

  check_lanes(trial, output, {.precision = {output.type()}}, [&](uint32_t row) {
    const formula::Values before = row % shape.k == 0 ? formula::Values() : formula::widen(x[row - 1]);
    const formula::Values y = convolved(formula::widen(x[row]), before, formula::widen(base[side]),
                                        formula::widen(deltas[row].subspan(2 * groups * side, 2 * groups)));
    std::vector<Expected> expected(y.size());
    for (size_t i = 0; i < y.size(); ++i) {
      // A tap is at most 2, and is rounded, as are its product and the two products' sum.
      const double size = 2 * (std::fabs(x[row][i]) + (before.empty() ? 0 : std::fabs(before[i])));
      expected[i] = {y[i] + sums[row][i], 0, gamma(3) * size};
    }
    return expected;
  });
}

}  // namespace

void add_block_conv_cases(Cases& cases) {
  cases.add({.name = "block_conv",
             .body = block_conv,
             .kernels = {"convolve_blocks"},
             .served = {{32, 4096, 8, 0}, {16, 4096, 8, 1}, {1, 2688, 2, 1}},
             .small = {{5, 272, 8, 0}, {2, 37, 5, 1}},
             .tiles = {.n = {256}},
             .invariance = Invariance::kRound,
             .ops = {ConvolveBlocks::kName}});
}

}  // namespace tf::sdk::contract
