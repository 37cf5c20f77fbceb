// What the layers are called, in diffusers' layout and in the native one. `side` is "encoder" or "decoder".
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "abi/checkpoint.h"

namespace tf::idol {

class Names {
 public:
  // Nothing if the checkpoint has neither layout.
  static std::optional<Names> detect(const tf_checkpoint& checkpoint);

  bool is_native() const { return native_; }
  bool has(const std::string& tensor) const;
  // Either of a layer's two tensors.
  bool has_layer(const std::string& layer) const { return has(layer + ".weight") || has(layer + ".bias"); }

  std::string top(const std::string& name) const { return prefix_ + name; }
  std::string down_block(uint32_t level, uint32_t block) const;
  std::string downsampler(uint32_t level) const;
  // Levels count in the order of running.
  std::string up_block(uint32_t level, uint32_t levels, uint32_t block) const;
  std::string upsampler(uint32_t level, uint32_t levels) const;
  std::string mid_block(const std::string& side, uint32_t block) const;
  // The norm, query, key, value and output.
  std::array<std::string, 5> attention(const std::string& side) const;
  std::string shortcut(const std::string& block) const;
  std::string last_norm(const std::string& side) const;
  // The pointwise convolution next to the latent.
  std::string quant_conv(const std::string& side) const;

 private:
  Names(const tf_checkpoint& checkpoint, std::string prefix, bool native);

  const tf_checkpoint* checkpoint_;
  std::string prefix_;
  bool native_;
};

}  // namespace tf::idol
