#include "plugins/radio/ops/case_values.h"
#include "plugins/radio/ops/layer_norm.h"
#include "sdk/contract/formula.h"

namespace tf::radio {
namespace {

using sdk::formula::Values;
using sdk::formula::View;
using sdk::formula::widen;

constexpr float kEpsilon = 1e-6F;

struct Moments {
  double mean = 0;
  double deviation = 0;  // the root of the biased variance plus epsilon
};

Moments moments(View x, double epsilon) {
  const auto count = static_cast<double>(x.size());
  double sum = 0;
  for (const double value : x) sum += value;
  double squares = 0;
  for (const double value : x) squares += (value - sum / count) * (value - sum / count);
  return {sum / count, std::sqrt(squares / count + epsilon)};
}

Values layer_norm(View x, View gain, View bias, double epsilon) {
  const auto [mean, deviation] = moments(x, epsilon);
  Values out(x.size());
  for (size_t i = 0; i < x.size(); ++i) out[i] = (x[i] - mean) / deviation * gain[i] + bias[i];
  return out;
}

// Large values, eight ones, eight zeros, and the large ones negated. A zero's output is then the mean, scaled.
void make_mean_exact(Trial& trial, Table& x, const Precision& precision) {
  const uint32_t large = x.width / 2 - 8;
  for (size_t i = 0; i < x.values.size(); ++i) {
    const uint32_t column = i % x.width;
    x.values[i] = column < large ? 2040 : column < large + 8 ? 1 : column < large + 16 ? 0 : -2040;
  }
  const double deviation = moments(widen(x[0]), kEpsilon).deviation;
  trial.replay(x[0], precision, [&](double sum) { return sum / x.width / deviation; });
}

// Variant 1 has values small enough for epsilon to matter, and 2 a mean far larger than the spread.
void cuda_layer_norm(Trial& trial) {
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
  run_op(trial, {}, op);

  // The mean's error is `mag`'s. The scale has half the variance's, whose terms have 3 roundings and epsilon one, and
  // rsqrtf's 2 ulp; the centring and the scaling are two more. A mean that is off adds its error's square.
  trial.check(out, {.precision = precision, .cost = 4}, row_by_row([&](uint32_t row) {
                const Values values = widen(x[row]);
                const Values want = layer_norm(values, widen(gain[0]), widen(bias[0]), kEpsilon);
                double spread = 0;
                for (const double value : values) spread += std::fabs(value) / x.width;
                spread /= moments(values, kEpsilon).deviation;
                const double scaling = gamma((precision.depth + 4) / 2 + 4 + 2, Type::kF32) +
                                       std::pow(gamma(precision.depth, Type::kF32) * spread, 2);
                std::vector<Expected> expected(want.size());
                for (size_t i = 0; i < want.size(); ++i) {
                  expected[i] = {want[i], spread * std::fabs(gain[0][i]), scaling * std::fabs(want[i] - bias[0][i])};
                }
                return expected;
              }));
}

void cpu_layer_norm(Trial& trial) {
  const uint32_t width = trial.shape().k;
  const float size = trial.shape().variant == 0 ? 4 : 0.002F;  // the second lets epsilon matter
  Table x = trial.rows("x", width, -size, 2 * size);
  const Table affine = trial.random("affine", 2, width, -2, 2);
  trial.plant(x);
  const Tensor in = trial.input(x);
  const Tensor weights = trial.input(affine);
  const Tensor out = trial.output(x.rows, width);
  trial.run([&] {
    for (uint32_t row = 0; row < x.rows; ++row) cpu::layer_norm(in[row], weights[0], weights[1], kEpsilon, out[row]);
  });
  // It is float64 up to the one rounding; no normed value exceeds the root of the width.
  trial.check(out, {.precision = {.depth = 2.0 * width}}, row_by_row([&](uint32_t row) {
                std::vector<Expected> expected;
                for (const double y : layer_norm(widen(x[row]), widen(affine[0]), widen(affine[1]), kEpsilon)) {
                  expected.push_back({y, 2 * std::sqrt(width) + 2});
                }
                return expected;
              }));
}

void add_layer_norm_cases(Cases& cases) {
  cases.add(Where::kCpu, {.name = "layer_norm",
                          .body = cpu_layer_norm,
                          .served = {{48, 0, 1280}, {5, 0, 1152, 1}},
                          .small = {{9, 0, 131}, {5, 0, 64, 1}},
                          .accum = Type::kF64,
                          .invariance = Invariance::kRound});
  cases.add(Where::kCuda, {.name = "layer_norm",
                           .body = cuda_layer_norm,
                           .kernels = {"layer_norm_rows"},
                           .served = {{kSquarePassRows, 0, 1280},
                                      {kLargestPassRows, 0, 1280},
                                      {9, 0, 1152, 1},
                                      {9, 0, 768, 2},
                                      {5, 0, cuda::kMostNormWidth}},
                           .small = {{9, 0, 264}, {2, 0, 1152, 1}},
                           .tiles = {.rows = {4}, .k = {256, 8, 8}},
                           .accum = Type::kF32,
                           .invariance = Invariance::kCut,
                           .ops = {cuda::Normalize::kName}});
}

const Register kCases(add_layer_norm_cases);

}  // namespace
}  // namespace tf::radio
