#pragma once

#include "plugins/idol/ops/cuda.h"

namespace tf::idol::cuda {

// The moments, sampled, cut into patches and normalised, after some rows of zeros.
struct ConditionRows {
  const float* moments = nullptr;  // [cells, 2 channels]
  const float* noise = nullptr;    // [cells, channels]; null for the mean
  uint32_t cells_across = 0;
  uint32_t channels = 0;
  uint32_t patch = 1;
  const float* mean = nullptr;  // [row_width()]
  const float* deviation = nullptr;
  uint32_t zero_rows = 0;
  uint32_t patches = 0;
  float* rows = nullptr;  // [zero_rows + patches, row_width()]

  __host__ __device__ uint32_t row_width() const { return channels * patch * patch; }
};

void run(const Queue& queue, const ConditionRows& op);
void run_planted(const Queue& queue, const ConditionRows& op, Flaw flaw);

}  // namespace tf::idol::cuda
