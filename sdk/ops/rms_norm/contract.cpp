#include "sdk/ops/rms_norm/contract.h"

#include "sdk/contract/cuda.h"
#include "sdk/ops/rms_norm/cpu.h"
#include "sdk/ops/rms_norm/formula.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/rms_norm/cuda.h"
#endif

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
  if (trial.on_cuda()) {
#ifdef TF_WITH_CUDA
    run_op(trial, pass_of(trial), cuda::RmsNorm{as_rows(input), weight.as<float>(), kNormEpsilon, as_operand(output)});
#endif
  } else {
    trial.run([&] {
      for (uint32_t row = 0; row < rows; ++row) cpu::rms_norm(input[row], weight[0], kNormEpsilon, output[row]);
    });
  }

  trial.check(output, {.precision = precision}, row_by_row([&](uint32_t row) {
                return normed(formula::rms_norm(formula::widen(x[row]), formula::widen(gain[0]), kNormEpsilon));
              }));
}

}  // namespace

// CPU: float64 up to the scale's rounding, then two products. CUDA: a product and three sums for 4 columns, a thread's
// chain of those, and two butterflies; then the mean and epsilon (halved by the root), rsqrtf's 2 ulp and two products.
Precision norm_precision(uint32_t terms, bool on_cuda) {
  if (!on_cuda) return {Type::kF32, static_cast<double>(terms), 3};
  return {Type::kBF16, 4 + std::ceil(terms / 1024.0) + 10, 1 + 4 + 2};
}

std::vector<Expected> normed(const formula::Values& row, double relative) {
  std::vector<Expected> expected(row.size());
  for (size_t i = 0; i < row.size(); ++i) expected[i] = {row[i], std::fabs(row[i]) / 2, relative * std::fabs(row[i])};
  return expected;
}

// Squares cannot cancel. Instead a first one of 2^20 is followed, at every power of two, by one that bf16 would drop.
void make_squares_exact(Trial& trial, Table& x, uint32_t terms, const Precision& precision) {
  std::vector<float> squares(terms);
  for (size_t i = 0; i < x.values.size(); ++i) {
    const uint32_t place = i % terms;
    x.values[i] = place == 0 ? 1024 : (place & (place - 1)) == 0 ? 63 : 0;
    squares[place] = x.values[i] * x.values[i];
  }
  trial.replay(squares, precision, [&](double sum) { return 1 / std::sqrt(sum / terms + kNormEpsilon); });
}

SumsMargin norm_margin() {
  return {3, "squares cannot cancel, so a bf16 tree loses at most a rounding a level, and the output is bf16"};
}

void add_norm_case(Cases& cases, Case entry) {
  entry.invariance = Invariance::kRound;
  entry.accum = Type::kF64;
  cases.add(Where::kCpu, entry);
  entry.accum = Type::kF32;
  entry.margin = norm_margin();
  cases.add(Where::kCuda, entry);
}

void add_rms_norm_cases(Cases& cases) {
  add_norm_case(cases, {.name = "rms_norm",
                        .body = rms_norm,
                        .kernels = {"rms_norm_rows"},
                        .served = {{128, 0, 4096}, {1, 0, 4096}, {2048, 0, 4096}, {5, 0, 3136, 1}, {3, 0, 8200}},
                        .small = {{9, 0, 131}, {2, 0, 4200, 1}},
                        .tiles = {.k = {4096}}});
}

}  // namespace tf::sdk::contract
