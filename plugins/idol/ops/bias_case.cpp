#include "plugins/idol/ops/bias.h"
#include "plugins/idol/ops/cases.h"

namespace tf::idol {
namespace {

void add_bias(Trial& trial, bool by_row, bool with_residual) {
  Table x = trial.rows("x", trial.shape().n, -2, 2);
  const Table bias = trial.random("bias", 1, by_row ? x.rows : x.width, -1, 1);
  const Table residual = with_residual ? trial.rows("residual", x.width, -2, 2) : Table();
  trial.plant(x);

  const Tensor out = trial.state(with_residual ? residual : x);
  cuda::AddBias op{out.as<float>(), x.rows, x.width, trial.input(bias.values), by_row, nullptr, out.as<float>()};
  if (with_residual) op.residual = std::exchange(op.x, trial.input(x.values));
  run_op(trial, {}, op);

  trial.check(out, {}, [&](uint32_t row, uint32_t column) -> Expected {
    const double biased = double{x[row][column]} + bias[0][by_row ? row : column];
    if (!with_residual) return {biased};
    return {biased + residual[row][column], 0, kRound * std::fabs(biased)};
  });
}

void add_cases(Cases& cases) {
  const auto add = [&](const char* name, bool by_row, bool with_residual) {
    cases.add(Where::kCuda, {.name = name,
                             .body = [=](Trial& trial) { add_bias(trial, by_row, with_residual); },
                             .kernels = {name},
                             .served = {{12, 384}, {by_row ? 512U : 16384U, by_row ? 16384U : 512U}},
                             .small = {{9, 300}},
                             .tiles = {.n = {cuda::kBiasThreads}},
                             .ops = {cuda::AddBias::kName}});
  };
  add("bias_columns", false, false);
  add("bias_columns_residual", false, true);
  add("bias_rows", true, false);
}

const sdk::contract::Register kCases(add_cases);

}  // namespace
}  // namespace tf::idol
