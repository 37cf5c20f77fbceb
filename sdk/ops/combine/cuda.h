#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::sdk::cuda {

// The weighted sum of each row's experts, best first: into `operand` if there is one, else added to `sums`.
struct Combine {
  Rows expert_rows;                 // [slots, width]
  const uint32_t* slots = nullptr;  // [rows, top_k]
  const float* weights = nullptr;   // [rows, top_k]
  uint32_t top_k = 0;
  Operand operand;
  Rows sums;
};

void run(const Queue& queue, const Pass& pass, const Combine& op);

}  // namespace tf::sdk::cuda
