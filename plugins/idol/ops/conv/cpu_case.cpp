#include <algorithm>
#include <cmath>

#include "plugins/idol/ops/cases.h"
#include "plugins/idol/ops/conv/cpu.h"
#include "plugins/idol/ops/conv/formula.h"

namespace tf::idol::cpu {
namespace {

// Every tap of every output gets the same small weights, which each pixel's channels cancel against.
void make_sums_exact(Trial& trial, Table& x, Table& weight, uint32_t taps, const Precision& precision) {
  std::vector<float> pattern(x.width);
  for (uint32_t i = 0; i < x.width; ++i) pattern[i] = static_cast<float>(1 + i % (x.width / 2) % 5);
  for (size_t i = 0; i < weight.values.size(); ++i) weight.values[i] = pattern[i / taps % x.width];
  for (uint32_t pixel = 0; pixel < x.rows; ++pixel) {
    std::ranges::copy(sdk::contract::exact_dot(trial, pattern, pixel, precision, 0x1p16F), x[pixel].begin());
  }
}

// The input is 7 pixels wide and `rows` high, with `k` channels. Variant 1 adds a residual, in place.
template <Window kWindow>
void conv(Trial& trial) {
  const auto [height, outputs, channels, with_residual] = trial.shape();
  const Shape input{{7, height}, channels};
  const Size size = size_after(kWindow, input.size);
  const uint32_t taps = side_of(kWindow) * side_of(kWindow);
  // A chain, whose products are rounded apart where there is no FMA; the chains' sums; the bias and the residual.
  const Precision precision{.depth = kChainTerms + 1 + taps * std::ceil(1.0 * channels / kChainTerms) + 2};
  const float addend = trial.exact_sums() ? 0 : 1;
  Table x = trial.random("x", input.size.pixels(), channels, -2, 2);
  Table weight = trial.random("weight", outputs, channels * taps, -1, 1);
  const Table bias = trial.random("bias", 1, outputs, -addend, addend);
  const Table residual = trial.random("residual", size.pixels(), outputs, -addend, addend);
  trial.plant(x);
  if (trial.exact_sums()) make_sums_exact(trial, x, weight, taps, precision);

  std::vector<float> packed(packed_values(outputs, size_t{channels} * taps));
  pack_conv(packed.data(), {0, panel_count(outputs)}, weight.values.data(), kWindow, channels, outputs);
  const Tensor y = with_residual != 0 ? trial.state(residual) : trial.output(residual.rows, outputs);
  const Convolution<float> op{kWindow,
                              input,
                              outputs,
                              trial.input(x.values),
                              trial.input(packed),
                              trial.input(bias.values),
                              with_residual != 0 ? y.as<float>() : nullptr,
                              y.as<float>()};
  trial.run([&] {
    convolve(op, {0, y.rows / 3});
    convolve(op, {y.rows / 3, y.rows});
  });

  trial.check(y, {.precision = precision, .cost = 1.0 * taps * input.channels}, [&](uint32_t pixel, uint32_t output) {
    Expected sum;
    formula::conv_terms(kWindow, x.values, input, weight.values, pixel / size.width, pixel % size.width, output,
                        [&](double term) { sum.add(term); });
    sum.add(bias[0][output]);
    if (op.residual != nullptr) sum.add(residual[pixel][output]);
    return sum;
  });
}

void add_cases(Cases& cases) {
  const auto add_conv = [&](const char* name, void (*body)(Trial&)) {
    cases.add(Where::kCpu, {.name = name,
                            .body = body,
                            .served = {{8, 128, 512, 1}, {16, 128, 3}, {16, 3, 128}},
                            .small = {{8, 37, 132, 1}, {3, 3, 3}},
                            .tiles = {.rows = {kTilePixels, 1, 2}, .n = {kPanelOutputs}, .k = {kChainTerms}},
                            .accum = Type::kF32});
  };
  add_conv("cpu_conv_point", conv<Window::kPoint>);
  add_conv("cpu_conv_same", conv<Window::kSame>);
  add_conv("cpu_conv_down", conv<Window::kDown>);
  add_conv("cpu_conv_up", conv<Window::kUp>);
}

const sdk::contract::Register kCases(add_cases);

}  // namespace
}  // namespace tf::idol::cpu
