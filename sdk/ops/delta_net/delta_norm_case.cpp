#include "sdk/contract/norms.h"
#include "sdk/contract/op.h"
#include "sdk/ops/delta_net/norm.h"

namespace tf::sdk::contract {
namespace {

// n: the heads; k: their size.
void delta_norm(Trial& trial) {
  constexpr float kLargestGate = 8;
  const uint32_t dim = trial.shape().k;
  const uint32_t width = trial.shape().n * dim;
  const Precision precision = norm_precision(dim, trial.on_cuda());
  const formula::Values gain = formula::widen(trial.random("gain", 1, dim, -2, 2).values);
  const Table gate = trial.rows("gate", width, -kLargestGate, kLargestGate);
  Table y = trial.rows("y", width, -2, 2);
  trial.plant(y);
  if (trial.exact_sums()) make_squares_exact(trial, y, dim, precision);

  const Tensor output = trial.output(y.rows, width, Layout::kOperand);
  run_op(trial, pass_of(trial),
         DeltaNorm{.input = as_rows(trial.input(y, Layout::kOpenRows)),
                   .gate = as_rows(trial.input(gate, Layout::kColumns)),
                   .gain = trial.input(std::vector<float>(gain.begin(), gain.end())),
                   .head_dim = dim,
                   .epsilon = kNormEpsilon,
                   .output = as_operand(output)});

  trial.check(
      output, {.precision = precision}, row_by_row([&](uint32_t row) {
        formula::Values want;
        for (uint32_t first = 0; first < width; first += dim) {
          for (const double x : formula::rms_norm(formula::widen(y[row].subspan(first, dim)), gain, kNormEpsilon)) {
            want.push_back(x * formula::silu(gate[row][want.size()]));
          }
        }
        return normed(want, gamma(silu_rounds(kLargestGate) + 1));
      }));
}

}  // namespace

void add_delta_norm_cases(Cases& cases) {
  add_norm_case(cases, {.name = "delta_norm",
                        .body = delta_norm,
                        .kernels = {"delta_norm_heads"},
                        .served = {{64, 32, kDeltaDim}, {1, 48, kDeltaDim}, {2048, 16, kDeltaDim}},
                        .small = {{9, 9, kDeltaDim}},
                        .tiles = {.n = {8}},
                        .ops = {DeltaNorm::kName}});
}

}  // namespace tf::sdk::contract
