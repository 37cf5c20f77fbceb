#pragma once

#include <cstdint>

#include "sdk/contract/cuda.h"

// sums[row] is the sum of x[row, :width].
struct RowSum {
  const float* x;
  float* sums;
  uint32_t rows;
  uint32_t width;
};

#ifdef TF_WITH_CUDA
void launch_row_sum(const tf::sdk::cuda::Queue& queue, const RowSum& op);
// Has no case.
void launch_stray(const tf::sdk::cuda::Queue& queue, float* value);
#endif

void add_row_sum_case(tf::sdk::contract::Cases& cases);
