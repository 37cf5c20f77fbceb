// What tf-check holds the op's two kernels to.
#include <numbers>

#include "gelu_gate.h"
#include "sdk/contract/cuda.h"

using namespace tf::sdk::contract;

namespace llama {
namespace {

Expected formula(double up, double gate) {
  const double exponent = 2 * std::sqrt(2 / std::numbers::pi) * (gate + 0.044715 * gate * gate * gate);
  const double want = up * gate / (1 + std::exp(-exponent));
  // The exponent has five roundings, which exp scales by its size. Then come expf's 2 ulp, a sum and a quotient.
  return {want, 0, gamma(5 * std::fabs(exponent) + 4 + 2, Type::kF32) * std::fabs(want)};
}

Tensor launch(Trial& trial, const Table& up, const Tensor& gates) {
#ifdef TF_WITH_CUDA
  if (trial.on_cuda()) {
    const Tensor output = trial.output(up.rows, up.width, Layout::kOperand);
    const Tensor ups = trial.input(up, Layout::kRows);
    run_op(trial, pass_of(trial), GeluGate{as_rows(gates), as_rows(ups), as_operand(output)});
    return output;
  }
#endif
  const Tensor values = trial.state(up);
  trial.run([&] {
    for (uint32_t row = 0; row < up.rows; ++row) gelu_gate(values[row], gates[row]);
  });
  return values;
}

void body(Trial& trial) {
  const Table up = trial.rows("up", trial.shape().n, -4, 4);
  Table gate = trial.rows("gate", trial.shape().n, -8, 8);
  trial.plant(gate);
  const Tensor output = launch(trial, up, trial.input(gate, Layout::kRows));
  trial.check(output, {.precision = {.out = output.type(), .ops = 1}},
              [&](uint32_t row, uint32_t column) { return formula(up[row][column], gate[row][column]); });
}

void add_cases(Cases& cases) {
  cases.add({.name = "gelu_gate",
             .body = body,
             .kernels = {"gelu_gate_rows"},
             .served = {{.rows = 128, .n = 11008}, {.rows = 2048, .n = 1536}},
             .small = {{.rows = 9, .n = 515}},
             .tiles = {.n = {128}},
             .invariance = Invariance::kRound});
}

const Register kCases(add_cases);
const RequireCoverage kEveryKernelHasACase;

}  // namespace
}  // namespace llama
