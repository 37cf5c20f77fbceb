// What tf-check holds both kernels to.
#include "layer_norm.h"
#include "sdk/contract/op.h"

namespace {

using namespace tf::sdk::contract;

// Variant 1 has values small enough for epsilon to matter.
void layer_norm(Trial& trial) {
  constexpr float kEpsilon = 1e-5F;
  const uint32_t width = trial.shape().k;
  const float size = trial.shape().variant == 0 ? 4 : 0.004F;
  Table x = trial.rows("x", width, -size, 2 * size);
  const Table gain = trial.random("gain", 1, width, -2, 2);
  const Table bias = trial.random("bias", 1, width, -1, 1);
  trial.plant(x);

  const Tensor output = trial.output(x.rows, width, Layout::kOperand);
  run_op(trial, pass_of(trial),
         LayerNorm{as_rows(trial.input(x, Layout::kRows)), trial.input(gain.values), trial.input(bias.values), kEpsilon,
                   as_operand(output)});

  // The kernel and this formula each make two sums and ten more roundings in float64. bf16 is reached through fp32.
  const Precision precision{.out = output.type(), .depth = 2.0 * (2 * width + 10), .ops = trial.on_cuda() ? 1.0 : 0.0};
  trial.check(output, {.precision = precision}, row_by_row([&](uint32_t row) {
                double mean = 0;
                for (const double value : x[row]) mean += value / width;
                double variance = 0;
                for (const double value : x[row]) variance += (value - mean) * (value - mean) / width;
                std::vector<Expected> expected;
                for (uint32_t i = 0; i < width; ++i) {
                  const double scale = gain[0][i] / std::sqrt(variance + kEpsilon);
                  expected.push_back({.want = (x[row][i] - mean) * scale + bias[0][i],
                                      .mag = 3 * size * std::fabs(scale) + std::fabs(bias[0][i])});
                }
                return expected;
              }));
}

const Register kCase([](Cases& cases) {
  cases.add({.name = "layer_norm",
             .body = layer_norm,
             .kernels = {"layer_norm_rows"},
             .served = {{.rows = 128, .k = 768}, {.rows = 1024, .k = 1600, .variant = 1}},
             .small = {{.rows = 9, .k = 300}, {.rows = 2, .k = 131, .variant = 1}},
             .tiles = {.k = {256}},
             .accum = Type::kF64,
             .invariance = Invariance::kRound});
});

// tf-check fails if the plugin has a GPU kernel that no case names.
const RequireCoverage kCoverage;

}  // namespace
