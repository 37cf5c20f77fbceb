// A Qwen's sizes and options, whichever kind of checkpoint gave them.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "plugins/qwen/rope.h"
#include "sdk/checkpoint/binder.h"
#include "sdk/checkpoint/config.h"
#include "sdk/ops/delta_net/steps.h"

namespace tf::qwen {

enum class Generation : uint8_t {
  k2,   // and 2.5: biases on q, k and v
  k3,   // norms on q and k in their place
  k35,  // and later: gated attention between delta nets, and a shared expert beside routed ones
};

struct Architecture {
  std::string_view model_type;  // a text_config's has "_text" added
  std::string_view gguf;
  const char* family;
  Generation generation;
  bool has_experts;
};

struct Settings {
  Generation generation{};
  bool gguf = false;
  uint32_t vocab = 0;
  uint32_t hidden = 0;
  uint32_t layers = 0;  // without an MTP head's
  uint32_t max_context = 0;
  float norm_epsilon = 0;
  bool tied_head = false;  // the embeddings serve as the head, unless it has a tensor of its own

  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_dim = 0;
  bool qkv_bias = false;
  bool output_bias = false;
  Rope rope;
  uint32_t window = 0;
  std::vector<uint32_t> windowed_layers;

  sdk::DeltaHeads delta;
  uint32_t conv_taps = 0;

  uint32_t mlp_width = 0;
  uint32_t experts = 0;
  uint32_t top_k = 0;
  uint32_t expert_width = 0;
  uint32_t shared_width = 0;
  bool normalize_weights = true;
};

// Both refuse, by name, a setting that would not be computed.
Settings read_config_json(const Architecture& architecture, const sdk::Config& config);
Settings read_gguf(const Architecture& architecture, const sdk::Config& metadata, const sdk::Binder& weights);

}  // namespace tf::qwen
