#include "sdk/ops/mamba_conv/cpu.h"

#include <algorithm>

#include "sdk/ops/activation/cpu.h"

namespace tf::sdk::cpu {

MambaConv::MambaConv(const Mamba& mamba)
    : taps_(mamba.conv_taps), weight_(mamba.conv_weight.size), bias_(mamba.conv_bias.values()) {
  const size_t channels = mamba.conv_width();
  bias_.resize(channels);
  const std::vector<float> stored = mamba.conv_weight.values();
  for (size_t c = 0; c < channels; ++c) {
    for (size_t tap = 0; tap < taps_; ++tap) weight_[tap * channels + c] = stored[c * taps_ + tap];
  }
}

void MambaConv::run(Rows ring, size_t position, std::span<float> out) const {
  std::copy(bias_.begin(), bias_.end(), out.begin());
  for (size_t tap = 0; tap < taps_; ++tap) {
    const size_t age = taps_ - 1 - tap;
    if (age > position) continue;
    const std::span<const float> input = ring[(position - age) % ring.count];
    const float* weight = &weight_[tap * out.size()];
    for (size_t c = 0; c < out.size(); ++c) out[c] += weight[c] * input[c];
  }
  for (float& value : out) value = silu(value);
}

}  // namespace tf::sdk::cpu
