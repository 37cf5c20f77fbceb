#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"
#include "sdk/ops/candidates/node_grid.h"

namespace tf::sdk::cuda {

// Each node sees all the nodes of its lane, in fp32. The pass has a row for each node.
struct NodeAttend {
  Rows joint;  // [nodes, 3 * width]: queries, keys and values
  NodeGrid grid;
  uint32_t heads = 0;
  const float* relative_bias = nullptr;  // [heads, 2 * slots + 1]
  const float* same_bias = nullptr;      // [heads]
  Operand output;
};

void run(const Queue& queue, const Pass& pass, const NodeAttend& op);

}  // namespace tf::sdk::cuda
