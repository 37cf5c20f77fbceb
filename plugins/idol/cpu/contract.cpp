// The CPU kernels' cases.
#include <algorithm>
#include <cmath>
#include <utility>

#include "plugins/idol/ops/conv/cpu.h"
#include "plugins/idol/ops/conv/formula.h"
#include "plugins/idol/ops/group_norm/cpu.h"
#include "plugins/idol/ops/group_norm/formula.h"
#include "plugins/idol/ops/rows/cpu.h"
#include "plugins/idol/ops/softmax/cpu.h"
#include "plugins/idol/ops/softmax/formula.h"
#include "plugins/idol/vae.h"
#include "sdk/contract/sums.h"

namespace tf::idol::cpu {
namespace {

namespace contract = sdk::contract;
using contract::Expected;
using contract::kRound;
using contract::Precision;
using contract::Table;
using contract::Tensor;
using contract::Trial;
using contract::Type;

// Every tap of every output gets the same small weights, which each pixel's channels cancel against.
void make_sums_exact(Trial& trial, Table& x, Table& weight, uint32_t taps, const Precision& precision) {
  std::vector<float> pattern(x.width);
  for (uint32_t i = 0; i < x.width; ++i) pattern[i] = static_cast<float>(1 + i % (x.width / 2) % 5);
  for (size_t i = 0; i < weight.values.size(); ++i) weight.values[i] = pattern[i / taps % x.width];
  for (uint32_t pixel = 0; pixel < x.rows; ++pixel) {
    std::ranges::copy(contract::exact_dot(trial, pattern, pixel, precision, 0x1p16F), x[pixel].begin());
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

// `rows` pixels in 8 groups of `k` channels. Variant 0 has a mean far from zero, and SiLU; variant 1 values small
// enough for epsilon to matter.
void group_norm(Trial& trial) {
  constexpr uint32_t kGroups = 8;
  const uint32_t pixels = trial.shape().rows;
  const uint32_t width = trial.shape().k;
  const uint32_t channels = kGroups * width;
  const bool with_silu = trial.shape().variant == 0;
  Table x = trial.random("x", pixels, channels, with_silu ? 100 : -0.002F, with_silu ? 104 : 0.002F);
  const Table gain = trial.random("gain", 1, channels, -3, 3);
  const Table bias = trial.random("bias", 1, channels, -1, 1);
  trial.plant(x);

  const Tensor y = trial.output(pixels, channels);
  GroupNorm<float> op{pixels,
                      channels,
                      kGroups,
                      kNormEpsilon,
                      with_silu,
                      trial.input(x.values),
                      trial.input(gain.values),
                      trial.input(bias.values),
                      y.as<float>()};
  op.scratch = static_cast<double*>(trial.scratch(op.scratch_values() * sizeof(double), 0xFF));
  trial.run([&] {
    op.sum_chunks<false>({0, op.chunks()});
    op.finish_means();
    op.sum_chunks<true>({0, op.chunks()});
    op.finish_scales();
    op.apply({0, op.chunks()});
  });

  std::vector<formula::GroupMoments> moments(kGroups);
  for (uint32_t i = 0; i < kGroups; ++i) moments[i] = formula::group_moments(x.values, channels, kGroups, i);
  // Float64 up to one rounding, which SiLU's slope of at most 1.1 carries on; then an exponential, a sum, a quotient.
  const Precision precision{.depth = 4.0 * pixels * width + 16, .ops = with_silu ? 4.0 : 0.0};
  trial.check(y, {.precision = precision}, [&](uint32_t pixel, uint32_t i) {
    const formula::GroupMoments group = moments[i / width];
    const auto normed = [&](bool silu) {
      return formula::group_norm(x[pixel][i], group, kNormEpsilon, gain[0][i], bias[0][i], silu);
    };
    const double size = (std::fabs(x[pixel][i]) + std::fabs(group.mean)) / std::sqrt(group.variance + kNormEpsilon);
    return Expected{normed(with_silu), size * std::fabs(gain[0][i]) + 1,
                    with_silu ? 1.1 * kRound * std::fabs(normed(false)) : 0};
  });
}

// Variant 1 has scores so far apart that some weights are dropped.
void softmax_rows(Trial& trial) {
  constexpr float kScale = 0.25F;
  const float reach = trial.shape().variant == 0 ? 20 : 200;
  Table scores = trial.rows("scores", trial.shape().k, -reach, reach);
  trial.plant(scores);
  const Tensor weights = trial.state(scores);
  trial.run([&] {
    for (uint32_t row = 0; row < scores.rows; ++row) softmax(weights[row], kScale);
  });

  // For a weight and again for the denominator, an exponent's rounding and the exponential's; then the share's.
  const double most_exponent = std::min(2.0 * reach * kScale, -kLeastExponent);
  const Precision precision{.depth = 1.0 * scores.width, .ops = 2 * (most_exponent + 2) + 1};
  trial.check(weights, {.precision = precision}, contract::row_by_row([&](uint32_t row) {
                std::vector<Expected> expected;
                for (const double weight : formula::softmax(sdk::formula::widen(scores[row]), kScale)) {
                  expected.push_back({weight, weight, std::exp(kLeastExponent)});
                }
                return expected;
              }));
}

// `rows` lines of 3 patches, with `k` channels. The variant is the patch's side.
void latent_rows(Trial& trial) {
  constexpr uint32_t kAcross = 3;
  const uint32_t channels = trial.shape().k;
  const uint32_t patch = trial.shape().variant;
  const uint32_t patches = trial.shape().rows * kAcross;
  const uint32_t width = channels * patch * patch;
  Table moments = trial.random("moments", patches * patch * patch, 2 * channels, -40, 40);
  const Table noise = trial.random("noise", moments.rows, channels, -3, 3);
  const Table mean = trial.random("mean", 1, width, -1, 1);
  const Table deviation = trial.random("deviation", 1, width, 1, 2);
  trial.plant(moments);

  const Tensor rows = trial.output(patches, width);
  const LatentRows<float> op{kAcross * patch,
                             channels,
                             patch,
                             trial.input(moments.values),
                             trial.input(noise.values),
                             trial.input(mean.values),
                             trial.input(deviation.values),
                             rows.as<float>()};
  trial.run([&] { op.write({0, patches}); });

  trial.check(rows, {.precision = {.depth = 8}}, [&](uint32_t row, uint32_t k) {
    const auto [cell, channel] = formula::latent_place(row, k, kAcross * patch, patch);
    const double latent =
        formula::sampled(moments[cell][channel], moments[cell][channels + channel], noise[cell][channel]);
    return Expected{formula::row_value(latent, mean[0][k], deviation[0][k]), std::fabs(latent) + 41};
  });
}

void add_cases(contract::Cases& cases) {
  const auto add = [&](contract::Case entry) { cases.add(contract::Where::kCpu, std::move(entry)); };
  const auto add_conv = [&](const char* name, void (*body)(Trial&)) {
    add({.name = name,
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
  add({.name = "cpu_group_norm",
       .body = group_norm,
       .served = {{4096, 0, 16}, {4096, 0, 3, 1}},
       .small = {{300, 0, 3}, {5, 0, 1, 1}},
       .tiles = {.rows = {kNormChunkPixels}},
       .accum = Type::kF64});
  add({.name = "cpu_softmax",
       .body = softmax_rows,
       .served = {{8, 0, 16384}, {2, 0, 65536, 1}},
       .small = {{5, 0, 131}, {2, 0, 77, 1}},
       .accum = Type::kF64});
  add({.name = "cpu_latent_rows",
       .body = latent_rows,
       .served = {{64, 0, 32, 2}, {128, 0, 4, 1}},
       .small = {{3, 0, 5, 2}, {2, 0, 4, 1}},
       .accum = Type::kF64});
}

const contract::Register kCases(add_cases);

}  // namespace
}  // namespace tf::idol::cpu
