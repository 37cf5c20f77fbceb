#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::sdk::cuda {

// rms_norm(input * silu(gate)), each group of columns on its own. A group's width is a multiple of 4.
struct GatedNorm {
  Rows input;
  Rows gate;  // its first input.width columns
  const float* weight = nullptr;
  uint32_t groups = 0;
  float epsilon = 0;
  Operand output;
};

void run(const Queue& queue, const Pass& pass, const GatedNorm& op);

}  // namespace tf::sdk::cuda
