#include "plugins/radio/ops/case_values.h"
#include "plugins/radio/ops/layer_norm/cuda.h"
#include "plugins/radio/ops/layer_norm/formula.h"

namespace tf::radio {
namespace {

using sdk::formula::widen;

constexpr float kEpsilon = 1e-6F;

// Large values, eight ones, eight zeros, and the large ones negated. A zero's output is then the mean, scaled.
void make_mean_exact(Trial& trial, Table& x, const Precision& precision) {
  const uint32_t large = x.width / 2 - 8;
  for (size_t i = 0; i < x.values.size(); ++i) {
    const uint32_t column = i % x.width;
    x.values[i] = column < large ? 2040 : column < large + 8 ? 1 : column < large + 16 ? 0 : -2040;
  }
  const double deviation = formula::moments(widen(x[0]), kEpsilon).deviation;
  trial.replay(x[0], precision, [&](double sum) { return sum / x.width / deviation; });
}

// Variant 1 has values small enough for epsilon to matter, and 2 a mean far larger than the spread.
void layer_norm(Trial& trial) {
  const auto [rows, n, width, variant] = trial.shape();
  const float size = variant == 1 ? 0.002F : 4;
  const float centre = variant == 2 ? 200 : 0;
  // Each sum is a tree of 8, a thread's chain and a butterfly; a division follows.
  const Precision precision{.out = Type::kBF16, .depth = 3 + std::ceil(width / 256.0) + 5 + 1, .ops = 1};
  Table x = trial.rows("x", width, centre - size, centre + size);
  Table gain = trial.random("gain", 1, width, -2, 2);
  Table bias = trial.exact_sums() ? Table(1, width) : trial.random("bias", 1, width, -1, 1);
  trial.plant(x);
  if (trial.exact_sums()) make_mean_exact(trial, x, precision);

  const Tensor out = trial.output(rows, width, Layout::kBf16);
  const cuda::Normalize op{bf16_input(trial, x),
                           bf16_input(trial, gain),
                           bf16_input(trial, bias),
                           kEpsilon,
                           out.as<uint16_t>(),
                           rows,
                           width};
  trial.run([&] { run(queue(trial), op); });

  // The mean's error is `mag`'s. The scale has half the variance's, whose terms have 3 roundings and epsilon one, and
  // rsqrtf's 2 ulp; the centring and the scaling are two more. A mean that is off adds its error's square.
  trial.check(out, {.precision = precision, .cost = 4}, row_by_row([&](uint32_t row) {
                const formula::Values values = widen(x[row]);
                const formula::Values want = formula::layer_norm(values, widen(gain[0]), widen(bias[0]), kEpsilon);
                double spread = 0;
                for (const double value : values) spread += std::fabs(value) / x.width;
                spread /= formula::moments(values, kEpsilon).deviation;
                const double scaling = gamma((precision.depth + 4) / 2 + 4 + 2, Type::kF32) +
                                       std::pow(gamma(precision.depth, Type::kF32) * spread, 2);
                std::vector<Expected> expected(want.size());
                for (size_t i = 0; i < want.size(); ++i) {
                  expected[i] = {want[i], spread * std::fabs(gain[0][i]), scaling * std::fabs(want[i] - bias[0][i])};
                }
                return expected;
              }));
}

void add_layer_norm_cases(Cases& cases) {
  cases.add(Where::kCuda, {.name = "layer_norm",
                           .body = layer_norm,
                           .kernels = {"layer_norm_rows"},
                           .served = {{kSquarePassRows, 0, 1280},
                                      {kLargestPassRows, 0, 1280},
                                      {9, 0, 1152, 1},
                                      {9, 0, 768, 2},
                                      {5, 0, cuda::kMostNormWidth}},
                           .small = {{9, 0, 264}, {2, 0, 1152, 1}},
                           .tiles = {.rows = {4}, .k = {256, 8, 8}},
                           .accum = Type::kF32,
                           .invariance = Invariance::kCut});
}

const Register kCases(add_layer_norm_cases);

}  // namespace
}  // namespace tf::radio
