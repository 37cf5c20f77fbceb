#include "plugins/idol/ops/bias.h"
#include "plugins/idol/ops/kernel.cuh"

namespace tf::idol::cuda {
namespace {

template <bool kByRow, bool kResidual>
__device__ void add_bias(const AddBias& op) {
  wait_for_inputs();
  const uint32_t column = blockIdx.y * kBiasThreads + threadIdx.x;
  if (column >= op.width) return;
  const size_t place = size_t{blockIdx.x} * op.width + column;
  const float biased = op.x[place] + op.bias[kByRow ? blockIdx.x : column];
  op.out[place] = kResidual ? biased + op.residual[place] : biased;
}

__global__ void __launch_bounds__(kBiasThreads) bias_columns(AddBias op) { add_bias<false, false>(op); }
__global__ void __launch_bounds__(kBiasThreads) bias_columns_residual(AddBias op) { add_bias<false, true>(op); }
__global__ void __launch_bounds__(kBiasThreads) bias_rows(AddBias op) { add_bias<true, false>(op); }

template <auto kKernel>
void start(const Queue& queue, const AddBias& op) {
  launch<kKernel, kBiasThreads>(queue, dim3(op.rows, divide_up(op.width, kBiasThreads)), op);
}

}  // namespace

void run(const Queue& queue, const AddBias& op) {
  if (op.by_row) return start<bias_rows>(queue, op);
  if (op.residual != nullptr) return start<bias_columns_residual>(queue, op);
  start<bias_columns>(queue, op);
}

}  // namespace tf::idol::cuda
