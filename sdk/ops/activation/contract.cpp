#include "sdk/contract/cuda.h"
#include "sdk/ops/activation/cpu.h"
#include "sdk/ops/activation/formula.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/activation/cuda.h"
#endif

namespace tf::sdk::contract {
namespace {

void silu_gate(Trial& trial) {
  const uint32_t rows = trial.shape().rows;
  const uint32_t width = trial.shape().n;
  const Table up = trial.rows("up", width, -4, 4);
  Table gate = trial.rows("gate", width, -30, 30);
  trial.plant(gate);

  const Tensor gates = trial.input(gate, Layout::kRows);
  const Tensor output = trial.on_cuda() ? trial.output(rows, width, Layout::kOperand) : trial.state(up);
  if (trial.on_cuda()) {
#ifdef TF_WITH_CUDA
    const Tensor ups = trial.input(up, Layout::kRows);
    run_op(trial, pass_of(trial), cuda::SiluGate{as_rows(gates), as_rows(ups), as_operand(output)});
#endif
  } else {
    trial.run([&] {
      for (uint32_t row = 0; row < rows; ++row) cpu::silu_gate(output[row], gates[row]);
    });
  }

  trial.check(output, {.precision = {.out = output.type(), .ops = 1}}, [&](uint32_t row, uint32_t column) {
    const double want = up[row][column] * formula::silu(gate[row][column]);
    return Expected{want, 0, gamma(silu_rounds(gate[row][column])) * std::fabs(want)};
  });
}

// On CUDA it is an epilogue of the product.
void relu2(Trial& trial) {
  Table x = trial.rows("x", trial.shape().n, -30, 30);
  trial.plant(x);
  const Tensor values = trial.state(x);
  trial.run([&] {
    for (uint32_t row = 0; row < x.rows; ++row) cpu::relu2(values[row]);
  });
  trial.check(values, {}, row_by_row([&](uint32_t row) {
                std::vector<Expected> expected;
                for (const double y : formula::relu2(formula::widen(x[row]))) expected.push_back({y});
                return expected;
              }));
}

}  // namespace

void add_activation_cases(Cases& cases) {
  Case entry{.name = "silu_gate",
             .body = silu_gate,
             .kernels = {"silu_gate"},
             .served = {{128, 5376}, {1, 12544}, {2048, 2688}},
             .small = {{9, 515}},
             .tiles = {.n = {512}},
             .invariance = Invariance::kRound};
  cases.add(entry);
  entry.name = "relu2";
  entry.body = relu2;
  cases.add(Where::kCpu, entry);
}

}  // namespace tf::sdk::contract
