#pragma once

#include <cstddef>
#include <span>

#include "sdk/ops/rows.h"

namespace tf::sdk::cpu {

struct SlotBias {
  std::span<const float> relative;  // [heads, 2 * slots + 1]
  std::span<const float> same;      // [heads]
};

// One head of one lane's nodes, `candidates` to a slot. joint: [nodes, 3 * width], queries, keys and values;
// out: [nodes, width].
void node_attention(Rows joint, size_t candidates, const SlotBias& bias, size_t head, Rows out);

}  // namespace tf::sdk::cpu
