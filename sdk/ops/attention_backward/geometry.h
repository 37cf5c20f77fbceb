// The sizes of one gated grouped-query attention layer, as its backward pass sees them.
#pragma once

#include <cstdint>
#include <string>

#include "sdk/error.h"

namespace tf::sdk::attention_backward {

inline constexpr uint32_t kMaxHeadDim = 256;
inline constexpr uint32_t kMaxKeys = 2048;

struct Geometry {
  uint32_t rows = 0;            // T
  uint32_t heads = 0;           // H
  uint32_t kv_heads = 0;        // G; query head a reads KV head a / (H / G)
  uint32_t head_dim = 0;        // D
  uint32_t rotary_pairs = 0;    // h; value i < h of a head turns with value i + h
  uint32_t prefix = 0;          // P keys ahead of the rows' own, which get no gradient
  uint32_t first_position = 0;  // of row 0
  float scale = 1;              // of the scores
  float epsilon = 0;            // of the heads' RMS norm
};

inline void validate(const Geometry& g) {
  const auto require = [](bool holds, const std::string& need) {
    if (!holds) throw Error(TF_BAD_ARGUMENT, "attention's backward pass needs " + need);
  };
  using std::to_string;
  require(g.rows > 0, "at least one row");
  require(g.heads > 0 && g.kv_heads > 0 && g.heads % g.kv_heads == 0,
          "query heads in equal groups, not " + to_string(g.heads) + " over " + to_string(g.kv_heads) + " KV heads");
  require(g.head_dim > 0 && g.head_dim % 32 == 0 && g.head_dim <= kMaxHeadDim,
          "a head width that is a multiple of 32 up to " + to_string(kMaxHeadDim) + ", not " + to_string(g.head_dim));
  require(g.rotary_pairs <= g.head_dim / 2,
          "at most " + to_string(g.head_dim / 2) + " rotary pairs, not " + to_string(g.rotary_pairs));
  const uint64_t keys = uint64_t{g.prefix} + g.rows;
  require(keys <= kMaxKeys, "at most " + to_string(kMaxKeys) + " keys with the prefix, not " + to_string(keys));
}

}  // namespace tf::sdk::attention_backward
