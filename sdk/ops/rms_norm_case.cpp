#include "sdk/contract/norms.h"
#include "sdk/contract/op.h"
#include "sdk/ops/rms_norm.h"

namespace tf::sdk::contract {
namespace {

// Variant 1 has values small enough for epsilon to matter.
void rms_norm(Trial& trial) {
  const uint32_t rows = trial.shape().rows;
  const uint32_t width = trial.shape().k;
  const float size = trial.shape().variant == 0 ? 4 : 0.004F;
  const Precision precision = norm_precision(width, trial.on_cuda());
  Table x = trial.rows("x", width, -size, size);
  const Table gain = trial.random("gain", 1, width, -2, 2);
  trial.plant(x);
  if (trial.exact_sums()) make_squares_exact(trial, x, width, precision);

  const Tensor input = trial.input(x, Layout::kRows);
  const Tensor weight = trial.input(gain, Layout::kRows);
  const Tensor output = trial.output(rows, width, Layout::kOperand);
  run_op(trial, pass_of(trial), RmsNorm{as_rows(input), weight.as<float>(), kNormEpsilon, as_operand(output)});

  trial.check(output, {.precision = precision}, row_by_row([&](uint32_t row) {
                return normed(formula::rms_norm(formula::widen(x[row]), formula::widen(gain[0]), kNormEpsilon));
              }));
}

}  // namespace

void add_rms_norm_cases(Cases& cases) {
  add_norm_case(cases, {.name = "rms_norm",
                        .body = rms_norm,
                        .kernels = {"rms_norm_rows"},
                        .served = {{128, 0, 4096}, {1, 0, 4096}, {2048, 0, 4096}, {5, 0, 3136, 1}, {3, 0, 8200}},
                        .small = {{9, 0, 131}, {2, 0, 4200, 1}},
                        .tiles = {.k = {4096}},
                        .ops = {RmsNorm::kName}});
}

}  // namespace tf::sdk::contract
