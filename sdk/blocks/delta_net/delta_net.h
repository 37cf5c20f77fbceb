#pragma once

#include <cstdint>

#include "sdk/lowering/builder.h"
#include "sdk/ops/delta_net/steps.h"

namespace tf::sdk {

// A gated delta net: linear attention whose state decays, and is corrected towards each value along its key. The state
// is recurrent, with a ring of raw inputs that is both the conv's history and the record to replay.
struct DeltaNet {
  DeltaHeads heads{};
  uint32_t conv_taps = 0;
  Matrix qkv_proj{};     // [channels, hidden]
  Matrix gate_proj{};    // [value_width, hidden]: z
  Matrix a_proj{};       // [value_heads, hidden]: sets the decay
  Matrix b_proj{};       // [value_heads, hidden]: sets the strength of the correction
  Vector conv_weight{};  // [channels, conv_taps], oldest tap first
  Vector dt_bias{};      // [value_heads]
  Vector a_log{};        // [value_heads]
  Vector gate_norm{};    // [value_dim]
  Matrix out_proj{};     // [hidden, value_width]

  void lower(Builder& build, const Operand& input, const Rows& output) const;
};

}  // namespace tf::sdk
