#pragma once

#include <cstdint>

#include "sdk/lowering/builder.h"

namespace tf::sdk {

// Mamba-2. Its state is recurrent, with a ring of raw inputs that is both the conv's history and the record to replay.
// With d = heads * head_dim, the conv is d + 2 * groups * state_size channels wide.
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

  void lower(Builder& build, const Operand& input, const Rows& output) const;
};

}  // namespace tf::sdk
