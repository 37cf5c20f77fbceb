#include <string>
#include <utility>

#include "sdk/contract/op.h"
#include "sdk/ops/activation_formula.h"

namespace tf::sdk::contract {
namespace {

// A shape's variant is a set of these; k is the slots.
constexpr uint32_t kFactor = 1;
constexpr uint32_t kRowGate = 2;

void activation(Trial& trial, Activation kind) {
  const Shape& shape = trial.shape();
  const auto has = [&](uint32_t option) { return (shape.variant & option) != 0; };
  const auto random = [&](const char* name, uint32_t width, float size) {
    return trial.random(name, shape.rows * shape.k, width, -size, size, trial.first_row() * shape.k);
  };
  Table x = random("x", shape.n, 30);
  const Table factor = random("factor", shape.n, 4);
  const Table gate = random("gate", 1, 8);
  trial.plant(x);

  const Tensor output = trial.output(x.rows, shape.n, Layout::kOperand);
  run_op(trial, pass_of(trial),
         Activate{.kind = kind,
                  .input = as_rows(trial.input(x, Layout::kRows)),
                  .factor = has(kFactor) ? as_rows(trial.input(factor, Layout::kRows)) : Rows{},
                  .row_gate = has(kRowGate) ? as_rows(trial.input(gate, Layout::kOpenRows)) : Rows{},
                  .output = as_operand(output),
                  .slots = shape.k});

  // GELU's sigmoid may be taken for 0 once it is under 2^-126, and what multiplies it is under 2^7.
  const double underflow = kind == Activation::kGeluTanh ? 0x1p-119 : 0;
  trial.check(output, {.precision = {output.type()}}, [&](uint32_t row, uint32_t column) {
    const double want = formula::activate(kind, x[row][column]) * (has(kFactor) ? factor[row][column] : 1) *
                        (has(kRowGate) ? formula::sigmoid(gate[row][0]) : 1);
    double rounds = formula::activation_rounds(kind, x[row][column]) + (has(kFactor) ? 1 : 0) +
                    (has(kRowGate) ? silu_rounds(gate[row][0]) + 1 : 0);
    if (output.type() == Type::kF32 && rounds > 0) --rounds;  // the last is the output's own
    return Expected{want, 0, gamma(rounds) * std::fabs(want) + underflow};
  });
}

}  // namespace

// A case for each kind, since non-finite values are planted only at a case's first shape.
void add_activation_cases(Cases& cases) {
  for (const auto& [name, kind] : {std::pair{"none", Activation::kNone},
                                   {"silu", Activation::kSilu},
                                   {"gelu_tanh", Activation::kGeluTanh},
                                   {"relu_squared", Activation::kReluSquared}}) {
    cases.add({.name = std::string("activation.") + name,
               .body = [kind = kind](Trial& trial) { activation(trial, kind); },
               .kernels = {"activate_rows"},
               .served = {{128, 5376, 1, kFactor},
                          {1, 12544, 1, kFactor},
                          {2048, 2688, 1, kFactor},
                          {128, 1856, 1},
                          {16, 512, 1, kFactor | kRowGate},
                          {2048, 6, 32, kFactor}},
               .small = {{9, 515, 1, kFactor}, {5, 130, 3, kFactor | kRowGate}, {3, 37, 1, kRowGate}, {2, 515, 2}},
               .tiles = {.n = {512}},
               .invariance = Invariance::kRound,
               .ops = {Activate::kName}});
  }
}

}  // namespace tf::sdk::contract
