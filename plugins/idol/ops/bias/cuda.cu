#include "plugins/idol/ops/bias/cuda.h"
#include "plugins/idol/ops/kernel.cuh"

namespace tf::idol::cuda {
namespace {

template <bool kByRow, bool kResidual, Flaw kFlaw = Flaw::kNone>
__device__ void add_bias(const AddBias& op) {
  wait_for_inputs();
  const uint32_t column = blockIdx.y * kBiasThreads + threadIdx.x;
  if (column >= op.width) return;
  const size_t place = size_t{blockIdx.x} * op.width + column;
  const uint32_t row = kFlaw == Flaw::kBiasByColumn ? column % op.rows : blockIdx.x;
  const float biased = op.x[place] + op.bias[kByRow ? row : column];
  op.out[place] = kResidual ? biased + op.residual[place] : biased;
}

__global__ void __launch_bounds__(kBiasThreads) bias_columns(AddBias op) { add_bias<false, false>(op); }
__global__ void __launch_bounds__(kBiasThreads) bias_columns_residual(AddBias op) { add_bias<false, true>(op); }
__global__ void __launch_bounds__(kBiasThreads) bias_rows(AddBias op) { add_bias<true, false>(op); }
__global__ void __launch_bounds__(kBiasThreads) planted_bias(AddBias op) {
  add_bias<true, false, Flaw::kBiasByColumn>(op);
}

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

void run_planted(const Queue& queue, const AddBias& op) { start<planted_bias>(queue, op); }

}  // namespace tf::idol::cuda
