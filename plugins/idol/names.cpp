#include "plugins/idol/names.h"

#include <fmt/core.h>

#include <utility>

namespace tf::idol {

Names::Names(const tf_checkpoint& checkpoint, std::string prefix, bool native)
    : checkpoint_(&checkpoint), prefix_(std::move(prefix)), native_(native) {}

std::optional<Names> Names::detect(const tf_checkpoint& checkpoint) {
  // A file that holds a whole pipeline has its VAE under a prefix.
  for (const char* prefix : {"", "first_stage_model.", "vae."}) {
    for (const bool native : {false, true}) {
      const Names names(checkpoint, prefix, native);
      if (names.has_layer(names.top("encoder.conv_in")) && names.has_layer(names.down_block(0, 0) + ".conv1")) {
        return names;
      }
    }
  }
  return std::nullopt;
}

bool Names::has(const std::string& tensor) const {
  return checkpoint_->find_tensor(checkpoint_, tensor.c_str()) != nullptr;
}

std::string Names::down_block(uint32_t level, uint32_t block) const {
  return top(native_ ? fmt::format("encoder.down.{}.block.{}", level, block)
                     : fmt::format("encoder.down_blocks.{}.resnets.{}", level, block));
}

std::string Names::downsampler(uint32_t level) const {
  return top(native_ ? fmt::format("encoder.down.{}.downsample.conv", level)
                     : fmt::format("encoder.down_blocks.{}.downsamplers.0.conv", level));
}

std::string Names::up_block(uint32_t level, uint32_t levels, uint32_t block) const {
  return top(native_ ? fmt::format("decoder.up.{}.block.{}", levels - 1 - level, block)
                     : fmt::format("decoder.up_blocks.{}.resnets.{}", level, block));
}

std::string Names::upsampler(uint32_t level, uint32_t levels) const {
  return top(native_ ? fmt::format("decoder.up.{}.upsample.conv", levels - 1 - level)
                     : fmt::format("decoder.up_blocks.{}.upsamplers.0.conv", level));
}

std::string Names::mid_block(const std::string& side, uint32_t block) const {
  return top(native_ ? fmt::format("{}.mid.block_{}", side, block + 1)
                     : fmt::format("{}.mid_block.resnets.{}", side, block));
}

std::array<std::string, 5> Names::attention(const std::string& side) const {
  const std::string in = top(side + (native_ ? ".mid.attn_1." : ".mid_block.attentions.0."));
  if (native_) return {in + "norm", in + "q", in + "k", in + "v", in + "proj_out"};
  if (has_layer(in + "query")) return {in + "group_norm", in + "query", in + "key", in + "value", in + "proj_attn"};
  return {in + "group_norm", in + "to_q", in + "to_k", in + "to_v", in + "to_out.0"};
}

std::string Names::shortcut(const std::string& block) const {
  return block + (native_ ? ".nin_shortcut" : ".conv_shortcut");
}

std::string Names::last_norm(const std::string& side) const {
  return top(side + (native_ ? ".norm_out" : ".conv_norm_out"));
}

std::string Names::quant_conv(const std::string& side) const {
  const std::string name = side == "encoder" ? "quant_conv" : "post_quant_conv";
  const std::string inside = top(side + "." + name);
  return has_layer(inside) ? inside : top(name);
}

}  // namespace tf::idol
