#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sdk/lowering/builder.h"
#include "sdk/ops/attention/append_kv.h"

namespace tf::sdk {

// Causal, grouped-query attention. Its state is a KV cache.
struct Attention {
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_dim = 0;
  // Radians per position. With n of them, value i of a head turns with value i + n, and those from 2 n on do not turn.
  // Empty: no position signal.
  std::vector<float> rope_frequencies{};
  Matrix q_proj{};  // [heads * head_dim, hidden]
  Matrix k_proj{};  // [kv_heads * head_dim, hidden]
  Matrix v_proj{};  // as k_proj
  Matrix o_proj{};  // [hidden, heads * head_dim]

  // Each of these may be left out.
  Vector q_bias{};
  Vector k_bias{};
  Vector v_bias{};
  Vector o_bias{};
  Vector q_norm{};                // [head_dim]: an RMS norm of each head, ahead of RoPE
  Vector k_norm{};                // likewise
  bool rope_interleaved = false;  // value 2 i turns with 2 i + 1
  std::optional<float> scale{};   // on the scores; by default 1 / sqrt(head_dim)
  uint32_t window = 0;            // a row sees only so many keys, its own among them. The cache still keeps them all
  // q_proj has twice the rows: for each head its query, then a gate whose sigmoid scales that head's output.
  bool output_gate = false;
  // A factor on the values of q and k that turn, as YaRN has. Where only a part of a head turns, it needs a q_norm.
  float rope_magnitude = 1;

  void lower(Builder& build, const Operand& input, const Rows& output) const;

  // Its two halves, for drafters. The first adds the projections, and gives the op that caches them, less its cache.
  AppendKv lower_projections(Builder& build, const Operand& input, bool with_queries = true) const;
  void lower_attending(Builder& build, const AppendKv& appended, const Rows& output, uint32_t first_key = 0) const;
};

}  // namespace tf::sdk
