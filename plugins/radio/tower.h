// A RADIO tower as its checkpoint describes it. The weights are views, each in F32, F16 or BF16.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "plugins/radio/ops/taps.h"
#include "sdk/formats/weights.h"

namespace tf::radio {

inline constexpr uint32_t kChannels = 3;
inline constexpr uint32_t kTubeletFrames = 2;
inline constexpr uint32_t kPatchesPerRow = 4;  // the pixel shuffle joins 2 x 2 patches into one projected row

struct Linear {
  sdk::Matrix weight;  // [outputs, inputs]
  sdk::Vector bias;    // may be absent
};

struct LayerNorm {
  sdk::Vector gain;
  sdk::Vector bias;
};

// h += attention_scale * projection(attention(qkv(norm1(h)))); h += mlp_scale * down(erf GELU(up(norm2(h)))).
struct Block {
  LayerNorm norm1;
  std::vector<Linear> qkv;  // one of 3 x width outputs, or three of width; side by side they are [q k v]
  Linear projection;
  sdk::Vector attention_scale;  // [width]; absent if the checkpoint has none
  LayerNorm norm2;
  Linear up;
  Linear down;
  sdk::Vector mlp_scale;
};

// down(relu(up(RMSNorm(z)))^2), where z is four patches' features: top left, top right, bottom left, bottom right.
struct Projector {
  static constexpr float kEpsilon = 1e-5F;
  sdk::Vector gain;  // [4 x width]
  sdk::Matrix up;
  sdk::Matrix down;
};

// A byte v of channel c is resized as a float, and then becomes (v / 255 - mean[c]) / deviation[c].
struct Preprocessing {
  Filter filter = Filter::kBicubic;
  std::array<float, kChannels> mean{};
  std::array<float, kChannels> deviation{};
};

struct Tower {
  uint32_t width = 0;
  uint32_t heads = 0;
  uint32_t patch_side = 0;   // in pixels
  uint32_t max_patches = 0;  // in one pass
  float epsilon = 0;         // of every LayerNorm
  Preprocessing preprocessing;

  sdk::Matrix embedder;                       // [width, (channel, line, column)]
  std::optional<sdk::Matrix> video_embedder;  // [width, (frame, channel, line, column)]
  sdk::Matrix positions;                      // [table_side x table_side, width]
  uint32_t table_side = 0;
  bool align_corners = false;
  sdk::Matrix prefix;  // [class and register rows, width]: in front of the patches, with no position
  std::vector<Block> blocks;
  std::optional<LayerNorm> final_norm;  // on every row after the last block

  // A tower has one of these two: it feeds a language model, or it is an embedding model.
  std::optional<Projector> projector;
  std::vector<uint32_t> summary_rows;  // of the prefix

  uint32_t head_width() const { return width / heads; }
  uint32_t mlp_width() const { return blocks.front().up.weight.rows; }
  uint32_t max_rows() const { return prefix.rows + max_patches; }
};

}  // namespace tf::radio
