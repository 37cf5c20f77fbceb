// A Llama's sizes and options, whichever kind of checkpoint gave them.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "sdk/checkpoint/binder.h"
#include "sdk/checkpoint/config.h"
#include "sdk/model/blocks.h"

namespace tf::llama {

struct Settings {
  uint32_t vocab = 0;
  uint32_t hidden = 0;
  uint32_t layers = 0;
  uint32_t max_context = 0;
  float norm_epsilon = 0;
  bool tied_head = false;  // the embeddings serve as the head, unless it has a tensor of its own

  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_dim = 0;
  uint32_t window = 0;                 // 0: a token sees all before it
  std::optional<bool> attention_bias;  // if the checkpoint does not say, each projection has one if it is stored
  std::vector<double> rope_frequencies;

  uint32_t mlp_width = 0;
  sdk::Activation activation = sdk::Activation::kSilu;
};

// Both refuse, by name, a setting that would not be computed.
Settings read_config_json(const sdk::Config& config);
Settings read_gguf(const sdk::Config& metadata, const sdk::Binder& weights);

// Radians per position, for each pair of a head's values. A `factor` stretches every wave alike.
inline std::vector<double> rope_frequencies(uint32_t head_dim, double theta, double factor) {
  std::vector<double> all;
  for (uint32_t i = 0; i < head_dim; i += 2)
    all.push_back(std::pow(theta, -static_cast<double>(i) / head_dim) / factor);
  return all;
}

}  // namespace tf::llama
