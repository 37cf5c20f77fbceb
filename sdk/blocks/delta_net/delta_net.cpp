#include "sdk/blocks/delta_net/delta_net.h"

#include <fmt/core.h>

#include <cmath>

#include "sdk/ops/delta_net/chunk_scan.h"
#include "sdk/ops/delta_net/conv.h"
#include "sdk/ops/delta_net/norm.h"

namespace tf::sdk {
namespace {

void check(const DeltaNet& net) {
  constexpr double kMostStateValues = 1U << 28;  // their bytes are counted in 32 bits
  const DeltaHeads& heads = net.heads;
  const double state_values = 1.0 * heads.value_heads * heads.value_dim * heads.key_dim;
  require(heads.key_heads > 0 && heads.value_heads % heads.key_heads == 0 && state_values > 0 &&
              state_values <= kMostStateValues,
          fmt::format("a delta net cannot have {} value heads of {} over {} key heads of {}", heads.value_heads,
                      heads.value_dim, heads.key_heads, heads.key_dim));
  for (const auto& [matrix, rows] : {std::pair{&net.qkv_proj, heads.channels()},
                                     {&net.gate_proj, heads.value_width()},
                                     {&net.a_proj, heads.value_heads},
                                     {&net.b_proj, heads.value_heads}}) {
    require(matrix->rows == rows,
            fmt::format("{} has {} rows, but the heads take {}", matrix->name, matrix->rows, rows));
  }
  require(net.conv_taps > 0 && net.conv_weight.size == uint64_t{heads.channels()} * net.conv_taps,
          "a delta net's conv_weight does not fit its conv");
  require(net.dt_bias.size == heads.value_heads && net.a_log.size == heads.value_heads,
          "a delta net's dt_bias and a_log must each have a value for each value head");
  require(net.gate_norm.size > 0, "a delta net's gate_norm is absent");
}

std::vector<float> taps_by_age(const DeltaNet& net) {
  const std::vector<float> stored = net.conv_weight.values();
  std::vector<float> taps(stored.size());
  for (size_t i = 0; i < taps.size(); ++i)
    taps[i % net.conv_taps * net.heads.channels() + i / net.conv_taps] = stored[i];
  return taps;
}

std::vector<float> decay_rates(const DeltaNet& net) {
  std::vector<float> rates = net.a_log.values();
  std::ranges::transform(rates, rates.begin(), [](float a_log) { return -std::exp(a_log); });
  return rates;
}

}  // namespace

void DeltaNet::lower(Builder& build, const Operand& input, const Rows& output) const {
  check(*this);
  Rows projected;
  Rows gate;
  Rows a;
  Rows b;
  build.project_together(
      {{"qkv_proj", qkv_proj, projected}, {"gate_proj", gate_proj, gate}, {"a_proj", a_proj, a}, {"b_proj", b_proj, b}},
      input);

  // The heads' order is part of what the state means.
  const std::string name = heads.tiled ? "tiled delta net" : "delta net";
  const auto steps = [&](uint32_t width) { return build.rows_in(build.scratch, width, build.max_steps()); };
  const DeltaConv conv{
      .heads = heads,
      .projected = projected,
      .a = a,
      .b = b,
      .tap_count = conv_taps,
      .taps = build.floats(conv_weight.size, [this] { return taps_by_age(*this); }),
      .decay_bias = build.floats("dt_bias", dt_bias, heads.value_heads),
      .decay_rate = build.floats(heads.value_heads, [this] { return decay_rates(*this); }),
      .ring = build.replay_ring<float>(name + " inputs", heads.channels() + 2 * heads.value_heads, conv_taps - 1),
      .steps = {steps(heads.key_width()), steps(heads.key_width()), steps(heads.value_width()),
                steps(2 * heads.value_heads)}};
  build.add("conv", conv).replays = true;

  const DeltaScan scan{.heads = heads,
                       .steps = conv.steps,
                       .state = build.recurrent_state(name, heads.value_width() * heads.key_dim),
                       .output = build.rows(heads.value_width())};
  Step& stepwise = build.add("scan", scan);
  stepwise.replays = true;
  if (build.on_cuda() && !stepwise.replaced) {
    stepwise.passes &= ~kPrefills;
    build.add("chunk_scan", DeltaChunkScan{scan}).passes = kPrefills;
    build.chunk_prefills();
  }

  const DeltaNorm norm{.input = scan.output,
                       .gate = gate,
                       .gain = build.floats("gate_norm", gate_norm, heads.value_dim),
                       .head_dim = heads.value_dim,
                       .epsilon = build.norm_epsilon,
                       .output = build.operand(heads.value_width())};
  build.add("gated_norm", norm);
  build.accumulate("out_proj", out_proj, norm.output, output);
}

}  // namespace tf::sdk
