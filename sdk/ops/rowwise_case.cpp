#include <algorithm>

#include "sdk/contract/norms.h"
#include "sdk/contract/op.h"
#include "sdk/ops/activation_formula.h"
#include "sdk/ops/rowwise.h"

namespace tf::sdk::contract {
namespace {

// A shape's variant is an activation and a set of options; k is the width, and n the operand's first column.
constexpr auto kSilu = static_cast<uint32_t>(Activation::kSilu);
constexpr auto kGelu = static_cast<uint32_t>(Activation::kGeluTanh);
constexpr auto kRelu2 = static_cast<uint32_t>(Activation::kReluSquared);
constexpr uint32_t kBias = 4;
constexpr uint32_t kNorm = 8;
constexpr uint32_t kGather = 16;  // with a table of input rows, 12 rows of bias and a factor
constexpr uint32_t kScale = 32;
constexpr uint32_t kAccumulate = 64;
constexpr uint32_t kNoInput = 128;
constexpr float kUntouched = 7;

// The activation's own roundings and the bias's as it magnifies them, for inputs of at most 5.
double activation_rounds(Activation kind) {
  const double own = formula::activation_rounds(kind, -5);
  if (kind == Activation::kSilu) return own + 1 + 5;
  if (kind == Activation::kGeluTanh) return own + 1 + 3 * formula::gelu_logit(5);
  return kind == Activation::kReluSquared ? own + 2 : 0;
}

void rowwise(Trial& trial) {
  const Shape& shape = trial.shape();
  const auto has = [&](uint32_t option) { return (shape.variant & option) != 0; };
  const auto kind = static_cast<Activation>(shape.variant % kBias);
  const uint32_t bias_rows = has(kGather) ? 12 : 1;
  const float scale = has(kScale) ? -2.7F : 1;
  std::vector<uint32_t> sources(shape.rows);
  for (uint32_t row = 0; row < shape.rows; ++row) sources[row] = has(kGather) ? 1 + (shape.rows - row) / 3 : row;
  const float size = has(kNoInput) ? 0 : 4;
  Table x = trial.random("x", std::ranges::max(sources) + 1, shape.k, -size, size, trial.first_row());
  const float bias_size = has(kBias) && !trial.exact_sums() ? 1 : 0;
  const Table bias = trial.random("bias", bias_rows, shape.k, -bias_size, bias_size);
  const Table gain = trial.random("gain", 1, shape.k, -2, 2);
  const Table factor = trial.rows("factor", shape.k, -2, 2);
  const Table old = has(kAccumulate) ? trial.rows("old", shape.k, -4, 4) : Table(shape.rows, shape.k);
  // A thread's squares and two butterflies, or the CPU's one chain; the bias, the mean, rsqrtf's 2 ulp, three products.
  const double depth = trial.on_cuda() ? 2 + std::ceil(shape.k / 512.0) + 10 : shape.k;
  const double rounds = 1 + 1 + 4 + 3 + activation_rounds(kind) + (has(kScale) ? 1 : 0);
  const Precision precision{Type::kF32, has(kNorm) ? depth : 0, rounds};
  trial.plant(x);
  if (trial.exact_sums()) make_squares_exact(trial, x, shape.k, precision);

  const Tensor output =
      has(kAccumulate) ? trial.state(old, Layout::kRows) : trial.output(shape.rows, shape.k, Layout::kRows);
  const Tensor operand = shape.n == 0 ? trial.output(shape.rows, shape.k, Layout::kOperand)
                                      : trial.state({shape.rows, shape.n + shape.k, kUntouched}, Layout::kOperand);
  run_op(trial, pass_of(trial),
         Rowwise{.input = has(kNoInput) ? Rows{} : as_rows(trial.input(x, Layout::kOpenRows)),
                 .input_rows = has(kGather) ? trial.input(sources) : nullptr,
                 .bias = has(kBias) ? trial.input(bias.values) : nullptr,
                 .bias_rows = bias_rows,
                 .gain = has(kNorm) ? trial.input(gain.values) : nullptr,
                 .epsilon = kNormEpsilon,
                 .activation = kind,
                 .factor = has(kGather) ? as_rows(trial.input(factor, Layout::kOpenRows)) : Rows{},
                 .scale = scale,
                 .accumulate = has(kAccumulate),
                 .output = as_rows(output),
                 .operand = as_operand(operand),
                 .first_column = shape.n});

  // `first` untouched columns, and then `before` plus the result.
  const auto reference = [&](const Table& before, uint32_t first) {
    return row_by_row([&, first](uint32_t row) {
      formula::Values y = formula::widen(x[sources[row]]);
      for (size_t i = 0; i < y.size(); ++i) y[i] += bias[row % bias_rows][i];
      if (has(kNorm)) y = formula::rms_norm(y, formula::widen(gain[0]), kNormEpsilon);
      std::vector<Expected> expected(first, {kUntouched});
      for (size_t i = 0; i < y.size(); ++i) {
        const double result = scale * formula::activate(kind, y[i]) * (has(kGather) ? factor[row][i] : 1);
        expected.push_back({before[row][i] + result, std::fabs(result) / 2, gamma(rounds) * std::fabs(result)});
      }
      return expected;
    });
  };
  trial.check(output, {.precision = {Type::kF32, precision.depth}}, reference(old, 0));
  if (has(kAccumulate)) {
    const Table zeros(shape.rows, shape.k);
    trial.check(operand, {"operand", {operand.type(), precision.depth}}, reference(zeros, shape.n));
    return;
  }
  const Table rows = trial.read(output);
  trial.check(operand, {"operand", {Type::kExact}}, [&](uint32_t row, uint32_t column) {
    return Expected{column < shape.n ? kUntouched : round_to(operand.type(), rows[row][column - shape.n])};
  });
}

}  // namespace

void add_rowwise_cases(Cases& cases) {
  Case entry{.name = "rowwise",
             .body = rowwise,
             .kernels = {"map_rows"},
             .served = {{128, 0, 1024, kBias | kNorm},
                        {2048, 4096, 4096, 0},
                        {8, 2688, 2688, kNorm},
                        {3, 0, 8200, kNorm},
                        {896, 0, 2048, kBias | kSilu},
                        {60, 2048, 1024, kBias | kGather},
                        {16, 0, 4200, kNorm | kScale | kAccumulate},
                        {16, 0, 3072, kBias | kGelu},
                        {16, 0, 1000, kBias | kRelu2 | kScale},
                        {16, 0, 770, kNoInput | kBias | kAccumulate},
                        {16, 0, 770, kNoInput}},
             .small = {{9, 0, 131, kBias | kNorm},
                       {2, 37, 4200, kNorm},
                       {14, 84, 42, kBias | kSilu | kGather},
                       {3, 5, 131, kNorm | kScale | kAccumulate},
                       {3, 0, 515, kBias | kGelu},
                       {3, 0, 42, kBias | kRelu2 | kScale},
                       {3, 0, 131, kNoInput | kBias | kAccumulate},
                       {2, 0, 37, kNoInput}},
             .tiles = {.k = {512}},
             .accum = Type::kF64,
             .invariance = Invariance::kRound,
             .ops = {Rowwise::kName}};
  cases.add(Where::kCpu, entry);
  entry.accum = Type::kF32;
  cases.add(Where::kCuda, entry);
}

}  // namespace tf::sdk::contract
