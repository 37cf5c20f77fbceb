#include "sdk/contract/cuda.h"
#include "sdk/contract/norms.h"
#include "sdk/ops/rowwise/formula.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/rowwise/cuda.h"
#endif

namespace tf::sdk::contract {

#ifdef TF_WITH_CUDA
namespace {

// A shape's variant is a set of these; k is the width, and n the operand's first column.
constexpr uint32_t kBias = 1;
constexpr uint32_t kNorm = 2;
constexpr uint32_t kSilu = 4;
constexpr uint32_t kNodes = 8;  // spread, with a bias for each node and a factor
constexpr NodeGrid kGrid{4, 3};
constexpr float kUntouched = 7;

void rowwise(Trial& trial) {
  const Shape& shape = trial.shape();
  const auto has = [&](uint32_t step) { return (shape.variant & step) != 0; };
  const uint32_t bias_rows = has(kNodes) ? kGrid.nodes() : 1;
  Table x = trial.random("x", has(kNodes) ? kGrid.block_row(shape.rows - 1) + 1 : shape.rows, shape.k, -4, 4,
                         trial.first_row());
  const float bias_size = trial.exact_sums() ? 0 : 1;
  const Table bias = trial.random("bias", bias_rows, shape.k, -bias_size, bias_size);
  const Table gain = trial.random("gain", 1, shape.k, -2, 2);
  const Table factor = trial.rows("factor", shape.k, -2, 2);
  // A thread's squares and two butterflies; the bias, the mean, rsqrtf's 2 ulp and three products.
  Precision precision{Type::kF32, has(kNorm) ? 2 + std::ceil(shape.k / 512.0) + 10 : 0, 1 + 1 + 4 + 3};
  trial.plant(x);
  if (trial.exact_sums()) make_squares_exact(trial, x, shape.k, precision);

  const Tensor output = trial.output(shape.rows, shape.k, Layout::kRows);
  const Tensor operand = shape.n == 0 ? trial.output(shape.rows, shape.k, Layout::kOperand)
                                      : trial.state({shape.rows, shape.n + shape.k, kUntouched}, Layout::kOperand);
  run_op(trial, pass_of(trial),
         cuda::Rowwise{.input = as_rows(trial.input(x, Layout::kOpenRows)),
                       .spread = has(kNodes) ? kGrid : NodeGrid{},
                       .bias = has(kBias) ? trial.input(bias.values) : nullptr,
                       .bias_rows = bias_rows,
                       .gain = has(kNorm) ? trial.input(gain.values) : nullptr,
                       .epsilon = kNormEpsilon,
                       .silu = has(kSilu),
                       .factor = has(kNodes) ? as_rows(trial.input(factor, Layout::kOpenRows)) : cuda::Rows{},
                       .output = as_rows(output),
                       .operand = as_operand(operand),
                       .first_column = shape.n});

  const auto part = [&](uint32_t step, std::span<const float> values) {
    return has(step) ? formula::widen(values) : formula::Values();
  };
  // Inputs are at most 5, and SiLU magnifies the rounding of x at most 1 + |x| times.
  precision.ops += has(kSilu) ? silu_rounds(5) + 6 : 0;
  const auto reference = [&](uint32_t row) {
    const formula::Values input = formula::widen(x[has(kNodes) ? kGrid.block_row(row) : row]);
    return normed(formula::rowwise(input, part(kBias, bias[row % bias_rows]), part(kNorm, gain[0]), kNormEpsilon,
                                   has(kSilu), part(kNodes, factor[row])));
  };
  trial.check(output, {.precision = precision}, row_by_row(reference));
  const Table rows = trial.read(output);
  trial.check(operand, {.name = "operand", .precision = {Type::kExact}}, [&](uint32_t row, uint32_t column) {
    return Expected{column < shape.n ? kUntouched : round_to(Type::kBF16, rows[row][column - shape.n])};
  });
}

}  // namespace
#endif

// The CPU target needs no such kernel.
void add_rowwise_cases([[maybe_unused]] Cases& cases) {
#ifdef TF_WITH_CUDA
  cases.add(Where::kCuda,
            {.name = "rowwise",
             .body = rowwise,
             .kernels = {"map_rows"},
             .served = {{128, 0, 1024, kBias | kNorm},
                        {2048, 4096, 4096, 0},
                        {8, 2688, 2688, kNorm},
                        {3, 0, 8200, kNorm},
                        {896, 0, 2048, kBias | kSilu},
                        {60, 2048, 1024, kBias | kNodes}},
             .small = {{9, 0, 131, kBias | kNorm}, {2, 37, 4200, kNorm}, {14, 84, 42, kBias | kSilu | kNodes}},
             .tiles = {.k = {512}},
             .accum = Type::kF32,
             .invariance = Invariance::kRound});
#endif
}

}  // namespace tf::sdk::contract
