#include "sdk/cuda/kernel.cuh"
#include "tests/host/check/row_sum.h"

using namespace tf::sdk::cuda;

__global__ void __launch_bounds__(32) sum_rows(RowSum op) {
  wait_for_inputs();
  float sum = 0;
  for (uint32_t i = threadIdx.x; i < op.width; i += 32) sum += op.x[blockIdx.x * op.width + i];
  sum = warp_reduce(sum, Add{});
  if (threadIdx.x == 0) op.sums[blockIdx.x] = sum;
}

__global__ void stray(float* value) { *value = 0; }

void launch_row_sum(const Queue& queue, const RowSum& op) { launch<sum_rows, 32>(queue, op.rows, op); }

void launch_stray(const Queue& queue, float* value) { launch<stray, 1>(queue, 1, value); }
