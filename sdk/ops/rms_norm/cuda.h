#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::sdk::cuda {

struct RmsNorm {
  Rows input;
  const float* weight = nullptr;  // padded with zeros
  float epsilon = 0;
  Operand output;
};

void run(const Queue& queue, const Pass& pass, const RmsNorm& op);

}  // namespace tf::sdk::cuda
