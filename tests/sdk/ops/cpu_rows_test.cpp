// The CPU ops that are plain loops, against their formulas.
#include <algorithm>

#include "sdk/ops/activation/cpu.h"
#include "sdk/ops/combine/cpu.h"
#include "sdk/ops/combine/formula.h"
#include "sdk/ops/embed/cpu.h"
#include "sdk/ops/embed/formula.h"
#include "sdk/ops/gated_norm/cpu.h"
#include "sdk/ops/gated_norm/formula.h"
#include "sdk/ops/mamba_conv/cpu.h"
#include "sdk/ops/mamba_conv/formula.h"
#include "sdk/ops/rms_norm/cpu.h"
#include "sdk/ops/rope/cpu.h"
#include "sdk/ops/rope/formula.h"
#include "sdk/ops/route/cpu.h"
#include "sdk/ops/route/formula.h"
#include "tests/sdk/ops/bounds.h"
#include "tests/sdk/support/random_model.h"

namespace tf::sdk::test {
namespace {

using formula::Values;
using formula::widen;

// The scale's own rounding, and two products.
constexpr double kNormRounds = 3;

class CpuOps : public testing::Test {
 protected:
  RandomWeights random_{3};
};

TEST_F(CpuOps, Embed) {
  const Matrix table = random_.matrix(Format::kQ8_0, 9, 96);
  const std::vector<int32_t> tokens = {8, 0, 3};
  std::vector<float> out(3 * 100);
  const cpu::Rows rows{out.data(), 3, 96, 100};
  cpu::embed(table, tokens, rows);
  for (size_t i = 0; i < 3; ++i) EXPECT_TRUE(within(rows[i], formula::embed(table, tokens[i]), 0));
}

TEST_F(CpuOps, RmsNorm) {
  for (const float size : {1e-4F, 1.0F, 1e25F}) {
    std::vector<float> x = random_.floats(131, -size, size);
    const std::vector<float> gain = random_.floats(131);
    const Values expected = formula::rms_norm(widen(x), widen(gain), 1e-5F);
    cpu::rms_norm(x, gain, 1e-5F, x);
    EXPECT_TRUE(within(x, expected, kNormRounds));
  }
}

TEST_F(CpuOps, Activations) {
  const std::vector<float> x = random_.floats(257, -30, 30);
  const std::vector<float> gate = random_.floats(257, -30, 30);
  std::vector<float> out = x;
  cpu::relu2(out);
  EXPECT_TRUE(within(out, formula::relu2(widen(x)), 1));
  out = x;
  cpu::silu_gate(out, gate);
  EXPECT_TRUE(within(out, formula::silu_gate(widen(x), widen(gate)), kSiluRounds + 1));
}

TEST_F(CpuOps, GatedNorm) {
  std::vector<float> y = random_.floats(3 * 35);
  const std::vector<float> gate = random_.floats(y.size(), -4, 4);
  const std::vector<float> gain = random_.floats(y.size());
  const Values expected = formula::gated_norm(widen(y), widen(gate), widen(gain), 3, 1e-5F);
  cpu::gated_norm(y, gate, gain, 3, 1e-5F);
  // The gate's error enters through the value and again through the group's norm.
  EXPECT_TRUE(within(y, expected, 2 * (kSiluRounds + 1) + kNormRounds));
}

TEST_F(CpuOps, Rope) {
  const std::vector<float> frequencies = random_.floats(11, 0, 1);
  for (const uint32_t position : {0U, 1U, 262143U}) {
    std::vector<float> x = random_.floats(3 * 22);
    const Values expected = formula::rope(widen(x), widen(frequencies), position);
    cpu::rope(x, frequencies, position);
    // The sine's rounding, a product and a sum, on terms that add up to less than 2.
    EXPECT_TRUE(within(x, expected, 3, Values(x.size(), 2)));
  }
}

TEST_F(CpuOps, Combine) {
  std::vector<float> outputs = random_.floats(5 * 37);
  const cpu::Rows rows{outputs.data(), 5, 37, 37};
  const std::vector<uint32_t> places = {4, 0, 2};
  const std::vector<float> weights = random_.floats(3, 0, 2);
  Values chosen;
  for (const uint32_t place : places) chosen.insert(chosen.end(), rows[place].begin(), rows[place].end());
  std::vector<float> out(37, 9);
  cpu::combine(rows, places, weights, out);
  EXPECT_TRUE(
      within(out, formula::combine(chosen, widen(weights)), 3, formula::combine(magnitudes(chosen), widen(weights))));
}

TEST_F(CpuOps, MambaConvStartsFromZerosAndWrapsItsRing) {
  for (const uint32_t taps : {1U, 2U, 4U, 7U}) {
    ModelShape shape = awkward_shape();
    shape.conv_taps = taps;
    Mamba mamba = random_mamba(random_, shape);
    if (taps == 2) mamba.conv_bias = {};
    const size_t channels = mamba.conv_width();
    const cpu::MambaConv conv(mamba);
    std::vector<float> memory = random_.floats(9 * channels);
    const cpu::Rows ring{memory.data(), 9, channels, channels};
    Values history((taps - 1) * channels);
    std::vector<float> out(channels);
    for (size_t position = 0; position < 21; ++position) {
      const std::vector<float> input = random_.floats(channels);
      std::ranges::copy(input, ring[position % 9].begin());
      conv.run(ring, position, out);
      const Values expected = formula::mamba_conv(widen(input), widen(mamba.conv_weight.values()),
                                                  widen(mamba.conv_bias.values()), history);
      // Every term is under 1, and silu's slope is under 1.1.
      ASSERT_TRUE(within(out, expected, 1.1 * (taps + 1) + kSiluRounds, Values(channels, taps + 1)));
    }
  }
}

struct Routed {
  std::vector<uint32_t> experts;
  std::vector<float> weights;
};

Routed route_on_cpu(const Moe& moe, const std::vector<float>& logits) {
  Routed routed{std::vector<uint32_t>(moe.top_k), std::vector<float>(moe.top_k)};
  cpu::Router(moe).route(logits, routed.experts, routed.weights);
  return routed;
}

TEST_F(CpuOps, Route) {
  for (uint32_t trial = 0; trial < 60; ++trial) {
    Moe moe;
    moe.top_k = 1 + trial % 7;
    moe.expert_groups = trial % 2 == 0 ? 1 : 5;
    moe.kept_groups = trial % 2 == 0 ? 1 : 2;
    moe.normalize_weights = trial % 3 != 0;
    moe.routed_scale = 5;
    moe.router_bias = random_.vector(35, 0, 0.3F, Format::kF32);
    const std::vector<float> logits = random_.floats(35, -3, 3);
    const formula::Routing expected = formula::route(moe, widen(logits), widen(moe.router_bias.values()));
    const Routed routed = route_on_cpu(moe, logits);
    ASSERT_EQ(routed.experts, expected.experts);
    // A sigmoid above the line and a sum of them below it, then a quotient and a product.
    ASSERT_TRUE(within(routed.weights, expected.weights, 4 + (4 + moe.top_k) + 2));
  }
}

TEST_F(CpuOps, RouteGivesTiesToTheLowerIndexAndSurvivesNans) {
  Moe moe;
  moe.top_k = 3;
  moe.router_bias = random_.vector(6, 48, 48, Format::kF32);
  EXPECT_EQ(route_on_cpu(moe, {0, 1, 0, 0, 1, 0}).experts, (std::vector<uint32_t>{1, 4, 0}));
  const Routed routed = route_on_cpu(moe, {0, 1, NAN, 0, 2, 0});
  EXPECT_EQ(routed.experts, (std::vector<uint32_t>{2, 4, 1}));
  EXPECT_TRUE(std::isnan(routed.weights[0]));
}

}  // namespace
}  // namespace tf::sdk::test
