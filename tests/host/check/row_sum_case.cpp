#include <algorithm>
#include <numeric>

#include "sdk/contract/sums.h"
#include "tests/host/check/row_sum.h"

using namespace tf::sdk::contract;

namespace {

void row_sum(Trial& trial) {
  const uint32_t rows = trial.shape().rows;
  const uint32_t width = trial.shape().k;
  // On CUDA a thread's chain and a butterfly; on the CPU one chain.
  const Precision precision{.depth = trial.on_cuda() ? std::ceil(width / 32.0) + 5 : width};

  Table x = trial.rows("x", width, -1, 1);
  trial.plant(x);
  for (uint32_t row = 0; trial.exact_sums() && row < rows; ++row) {
    std::ranges::copy(exact_dot(trial, std::vector<float>(width, 1), row, precision, 0x1p16F), x[row].begin());
  }

  const Tensor sums = trial.output(rows, 1);
  const RowSum op{trial.input(x.values), sums.as<float>(), rows, width};
  trial.run([&] {
#ifdef TF_WITH_CUDA
    if (trial.on_cuda()) return launch_row_sum(queue(trial), op);
#endif
    for (uint32_t i = 0; i < rows; ++i) op.sums[i] = std::accumulate(op.x + i * width, op.x + (i + 1) * width, 0.0F);
  });

  trial.check(sums, {.precision = precision, .cost = 1.0 * width}, [&](uint32_t row, uint32_t /*column*/) {
    Expected sum;
    for (const float term : x[row]) sum.add(term);
    return sum;
  });
}

}  // namespace

void add_row_sum_case(Cases& cases) {
  cases.add({.name = "row_sum",
             .body = row_sum,
             .kernels = {"sum_rows"},
             .served = {{.rows = 128, .k = 4096}},
             .small = {{.rows = 9, .k = 200}},
             .tiles = {.k = {32}},
             .accum = Type::kF32,
             .invariance = Invariance::kRound});
}
