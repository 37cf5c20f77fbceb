#pragma once

#include "sdk/ops/formula.h"

namespace tf::sdk::formula {

// One step of the causal depthwise convolution.
// input: [channels]; weight: [channels, taps], oldest tap first; bias: [channels] or empty.
// history: [taps - 1, channels], the raw inputs before this one, oldest first and zero at the start; it is moved on.
inline Values mamba_conv(View input, View weight, View bias, Values& history) {
  const size_t channels = input.size();
  const size_t taps = weight.size() / channels;
  history.insert(history.end(), input.begin(), input.end());
  Values out(channels);
  for (size_t c = 0; c < channels; ++c) {
    double sum = bias.empty() ? 0 : bias[c];
    for (size_t tap = 0; tap < taps; ++tap) sum += weight[c * taps + tap] * history[tap * channels + c];
    out[c] = silu(sum);
  }
  history.erase(history.begin(), history.begin() + static_cast<std::ptrdiff_t>(channels));
  return out;
}

}  // namespace tf::sdk::formula
