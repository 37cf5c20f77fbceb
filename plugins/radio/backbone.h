// The vision transformer that Omni checkpoints and embedding models have in common: its settings and its tensors.
#pragma once

#include <cstdint>
#include <string>

#include "plugins/radio/tower.h"
#include "sdk/checkpoint/binder.h"

namespace tf::radio {

inline constexpr uint32_t kMaxPatchSide = 64;
inline constexpr uint32_t kMaxPatches = 1U << 16;

// The defaults are C-RADIOv4-H's, as they are in transformers.
struct Geometry {
  uint32_t width = 1280;
  uint32_t blocks = 32;
  uint32_t heads = 16;
  uint32_t mlp_width = 5120;
  uint32_t patch_side = 16;
  uint32_t table_side = 128;
  uint32_t prefix_rows = 10;
  float epsilon = 1e-6F;
  bool qkv_bias = true;
  bool needs_layer_scales = false;
};

// From the flat form of config, which is also an Omni checkpoint's vision_config.
Geometry read_geometry(const sdk::Config& config);

// Takes whichever of norm_mean and norm_std the config has. CLIP's are the defaults.
Preprocessing default_preprocessing(Filter filter);
void read_normalisation(const sdk::Config& config, Preprocessing& preprocessing);

// A tower's tensors have NVIDIA's names, or else the paths of transformers' modules.
struct Names {
  Names(const sdk::Binder& weights, const std::string& root);

  std::string block(uint32_t index) const { return blocks + std::to_string(index); }

  bool module_paths;
  std::string embedder;
  std::string video_embedder;
  std::string positions;
  std::string prefix;
  std::string blocks;
  std::string conditioner;
};

// These take F32, F16 and BF16 alone.
sdk::Matrix bind_matrix(sdk::Binder& weights, const std::string& module, uint64_t rows, uint64_t cols);
sdk::Matrix bind_table(sdk::Binder& weights, const std::string& tensor, std::initializer_list<uint64_t> shape);
LayerNorm bind_norm(sdk::Binder& weights, const std::string& module, uint32_t width);

// From the embedder to the last block.
Tower bind_backbone(sdk::Binder& weights, const Names& names, const Geometry& geometry);

}  // namespace tf::radio
