#include "sdk/contract/cuda.h"
#include "sdk/ops/block_conv/cpu.h"
#include "sdk/ops/block_conv/formula.h"
#include "sdk/ops/contract_lanes.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/block_conv/cuda.h"
#endif

namespace tf::sdk::contract {
namespace {

// n: the width; k: a block's rows; variant: the side, which on CUDA rounds to an operand (0) or adds to sums (1).
void block_conv(Trial& trial) {
  const Shape& shape = trial.shape();
  const uint32_t side = shape.variant;
  const size_t groups = shape.n % 16 == 0 ? shape.n / 16 : shape.n;
  const bool adds = trial.on_cuda() && side == 1;
  const Table x = rows_of_lanes(trial, "x", shape.k, shape.n, 4, true);
  const Table deltas = rows_of_lanes(trial, "deltas", shape.k, 4 * groups, 1);
  const Table sums = rows_of_lanes(trial, "sums", shape.k, shape.n, adds ? 4 : 0);
  const Table base = trial.random("base", 2, 2 * shape.n, -1, 1);

  const Tensor input = trial.input(x, Layout::kOpenRows);
  const Tensor changes = trial.input(deltas, Layout::kOpenRows);
  const Tensor taps = trial.input(base);
  const Tensor output = adds ? trial.state(sums, Layout::kRows) : trial.output(x.rows, x.width, Layout::kOperand);
  if (trial.on_cuda()) {
#ifdef TF_WITH_CUDA
    run_op(trial, {.rows = x.rows},
           cuda::ConvolveBlocks{as_rows(input), as_rows(changes), taps.as<float>(), side, shape.k,
                                adds ? cuda::Operand{} : as_operand(output), adds ? as_rows(output) : cuda::Rows{}});
#endif
  } else {
    trial.run([&] {
      cpu::block_conv(input.cpu(), shape.k, taps[side], changes.cpu().columns(2 * groups * side, 2 * groups),
                      output.cpu());
    });
  }

  check_lanes(trial, output, {.precision = {output.type()}}, [&](uint32_t row) {
    const formula::Values before = row % shape.k == 0 ? formula::Values() : formula::widen(x[row - 1]);
    const formula::Values y = formula::block_conv(formula::widen(x[row]), before, formula::widen(base[side]),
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
             .served = {{16, 4096, 8, 0}, {16, 4096, 8, 1}, {1, 2688, 2, 1}},
             .small = {{5, 272, 8, 0}, {2, 37, 5, 1}},
             .tiles = {.n = {256}},
             .invariance = Invariance::kRound});
}

}  // namespace tf::sdk::contract
