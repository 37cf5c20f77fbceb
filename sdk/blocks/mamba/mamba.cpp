#include "sdk/blocks/mamba/mamba.h"

#include <cmath>

#include "sdk/lowering/fuse.h"
#include "sdk/ops/gated_norm.h"
#include "sdk/ops/mamba/chunk_scan.h"
#include "sdk/ops/mamba/conv_scan.h"

namespace tf::sdk {
namespace {

void check(const Mamba& mamba) {
  const uint32_t channels = mamba.conv_width();
  require(mamba.groups > 0 && mamba.heads % mamba.groups == 0, "Mamba's heads are no multiple of its groups");
  require(mamba.in_proj.rows == mamba.inner_width() + channels + mamba.heads,
          mamba.in_proj.name + " does not have a row for each gate, conv input and step");
  require(mamba.conv_taps > 0 && mamba.conv_weight.size == channels * mamba.conv_taps &&
              (mamba.conv_bias.size == 0 || mamba.conv_bias.size == channels),
          "Mamba's conv_weight or conv_bias does not fit its conv");
  require(mamba.dt_bias.size == mamba.heads && mamba.a_log.size == mamba.heads && mamba.skip.size == mamba.heads,
          "Mamba's dt_bias, a_log and skip must each have a value for each head");
  require(mamba.gate_norm.size > 0, "Mamba's gate_norm is absent");
}

MambaConv make_conv(Builder& build, const Mamba& mamba, const Rows& projected) {
  const uint32_t channels = mamba.conv_width();
  const uint32_t tap_count = std::max(mamba.conv_taps, kConvTaps);
  const auto padded_taps = [&mamba, channels, tap_count] {
    const std::vector<float> stored = mamba.conv_weight.values();
    std::vector<float> taps(size_t{channels} * tap_count);
    for (size_t i = 0; i < stored.size(); ++i) {
      taps[(i / mamba.conv_taps + 1) * tap_count - mamba.conv_taps + i % mamba.conv_taps] = stored[i];
    }
    return taps;
  };
  const auto biases = [&mamba, channels] {
    std::vector<float> bias = mamba.conv_bias.values();
    bias.resize(channels);
    std::ranges::copy(mamba.dt_bias.values(), std::back_inserter(bias));
    return bias;
  };
  const auto decay_rates = [&mamba] {
    std::vector<float> rates = mamba.a_log.values();
    for (float& rate : rates) rate = -std::exp(rate);
    return rates;
  };
  return {.projected = projected,
          .first_column = mamba.inner_width(),
          .channels = channels,
          .heads = mamba.heads,
          .tap_count = tap_count,
          .taps = build.floats(channels * tap_count, padded_taps),
          .bias = build.floats(channels + mamba.heads, biases),
          .decay_rate = build.floats(mamba.heads, decay_rates),
          .ring = build.replay_ring<float>("mamba inputs", channels + mamba.heads, tap_count - 1, true),
          .steps = build.rows_in(build.scratch, channels + 4 * mamba.heads, build.max_steps())};
}

}  // namespace

void Mamba::lower(Builder& build, const Operand& input, const Rows& output) const {
  check(*this);
  const uint32_t inner = inner_width();
  const MambaConv conv = make_conv(build, *this, build.project("in_proj", in_proj, input));
  const MambaScan scan{.steps = conv.steps,
                       .heads = heads,
                       .head_dim = head_dim,
                       .groups = groups,
                       .state_size = state_size,
                       .skip = build.floats("skip", skip, heads),
                       .state = build.recurrent_state("mamba", inner * state_size),
                       .output = build.rows(inner)};
  build.add("conv", conv).replays = true;
  build.add("scan", scan).replays = true;
  if (build.on_cuda() && MambaChunkScan::serves(scan) && !build.steps.back().replaced) {
    build.steps.back().passes &= ~kPrefills;
    build.chunk_prefills();
    build.add("chunk_scan", MambaChunkScan{scan}).passes = kPrefills;
  }
  // The fused kernel leaves no steps in memory. With more rows than one that is slower.
  if (build.on_cuda() && MambaConvScan::serves(scan)) {
    fuse<MambaConv, MambaScan>(build, build.steps, kLoneRows, [](const MambaConv& first, const MambaScan& second) {
      return std::optional(MambaConvScan{first, second});
    });
  }

  const GatedNorm norm{.input = scan.output,
                       .gate = conv.projected,
                       .gain = build.floats("gate_norm", gate_norm, inner),
                       .groups = groups,
                       .epsilon = build.norm_epsilon,
                       .output = build.operand(inner)};
  build.add("gated_norm", norm);
  build.accumulate("out_proj", out_proj, norm.output, output);
}

}  // namespace tf::sdk
