// The blocks that models are made of, with their weights.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "sdk/formats/weights.h"

namespace tf::sdk {

// Mamba-2. With d = heads * head_dim, the conv is d + 2 * groups * state_size channels wide.
struct Mamba {
  uint32_t heads = 0;
  uint32_t head_dim = 0;
  uint32_t groups = 0;
  uint32_t state_size = 0;
  uint32_t conv_taps = 0;
  Matrix in_proj;      // [d + conv width + heads, hidden]: gate, conv input, step
  Vector conv_weight;  // [conv width, conv_taps], oldest tap first
  Vector conv_bias;    // [conv width], or absent
  Vector dt_bias;      // [heads]
  Vector a_log;        // [heads]
  Vector skip;         // [heads]: D
  Vector gate_norm;    // [d]
  Matrix out_proj;     // [hidden, d]

  uint32_t inner_width() const { return heads * head_dim; }
  uint32_t conv_width() const { return inner_width() + 2 * groups * state_size; }
};

// Causal, grouped-query, scaled by 1 / sqrt(head_dim).
struct Attention {
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_dim = 0;
  // [head_dim / 2] radians per position, turning value i with i + head_dim / 2. Empty: no position signal.
  std::vector<float> rope_frequencies;
  Matrix q_proj;  // [heads * head_dim, hidden]
  Matrix k_proj;  // [kv_heads * head_dim, hidden]
  Matrix v_proj;  // as k_proj
  Matrix o_proj;  // [hidden, heads * head_dim]
};

// down(relu(up x)^2), or with a gate down(silu(gate x) * up x).
struct Mlp {
  Matrix up;
  std::optional<Matrix> gate;
  Matrix down;
};

// Sigmoid routing over ungated experts, which all have one shape, and one format for each direction.
struct Moe {
  uint32_t top_k = 0;
  uint32_t expert_groups = 1;
  uint32_t kept_groups = 1;
  bool normalize_weights = true;
  float routed_scale = 1;
  Matrix router;                     // [experts, hidden]
  Vector router_bias;                // [experts]: moves the choice, not the weights
  std::optional<Matrix> latent_in;   // [latent, hidden]
  std::optional<Matrix> latent_out;  // [hidden, latent]; both or neither
  std::vector<Mlp> experts;
  std::optional<Mlp> shared;
};

// See custom_mixer.h.
class CustomMixer;
using Custom = std::shared_ptr<const CustomMixer>;

// x += mixer(rms_norm(x)).
struct Block {
  Vector norm;  // [hidden]
  std::variant<Mamba, Attention, Moe, Mlp, Custom> mixer;
};

struct Head {
  Vector norm;        // [hidden]
  Matrix projection;  // [vocab, hidden]
};

}  // namespace tf::sdk
