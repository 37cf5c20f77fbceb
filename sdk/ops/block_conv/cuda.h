#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::sdk::cuda {

// One side of a BlockConv: into `operand` if there is one, else added to `sums`.
struct ConvolveBlocks {
  Rows input{};                 // [blocks * block_rows, width]
  Rows deltas{};                // [rows, 2 sides, 2 taps, groups]
  const float* base = nullptr;  // [2 sides, 2 taps, width]
  uint32_t side = 0;
  uint32_t block_rows = 0;
  Operand operand{};
  Rows sums{};
};

void run(const Queue& queue, const Pass& pass, const ConvolveBlocks& op);

}  // namespace tf::sdk::cuda
