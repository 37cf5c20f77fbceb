#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"
#include "sdk/ops/candidates/node_grid.h"

namespace tf::sdk::cuda {

// Takes each slot's best candidate in turn. The batch has a block of rows for each lane.
struct Walk {
  NodeGrid grid{};
  const int32_t* tokens = nullptr;  // [nodes]
  Rows start{};                     // [block rows, factor width]: a lane's is in its first row
  Rows in{};                        // [nodes, factor width]
  Rows out{};                       // as `in`
  float scale = 0;
  float least_length = 0;
  float* scores = nullptr;   // [nodes]
  int32_t* paths = nullptr;  // [lanes, slots]
};

void run(const Queue& queue, const Pass& pass, const Walk& op);

}  // namespace tf::sdk::cuda
