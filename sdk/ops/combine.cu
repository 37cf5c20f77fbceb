#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/combine.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 128;

__global__ void __launch_bounds__(kThreads) combine_experts(Combine op, const Batch* batch) {
  release_next_kernel();
  const uint32_t row = blockIdx.y;
  if (row >= batch->rows) return;
  wait_for_inputs();
  const uint32_t column = (blockIdx.x * kThreads + threadIdx.x) * 4;
  if (column >= op.expert_rows.stride) return;

  const uint32_t lane = threadIdx.x % 32;
  const uint32_t own = row * op.top_k + min(lane, op.top_k - 1);
  const uint32_t own_slot = op.slots[own];
  const float own_weight = op.weights[own];
  float4 sum = op.operand ? float4{} : load4(op.sums.row(row) + column);
  constexpr uint32_t kAtOnce = 12;  // loads in flight
  for (uint32_t first = 0; first < op.top_k; first += kAtOnce) {
    float4 values[kAtOnce];
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      const uint32_t slot = __shfl_sync(kWholeWarp, own_slot, first + i);
      values[i] = first + i < op.top_k ? load4(op.expert_rows.row(slot) + column) : float4{};
    }
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      const float weight = __shfl_sync(kWholeWarp, own_weight, first + i);
      sum = make_float4(fmaf(weight, values[i].x, sum.x), fmaf(weight, values[i].y, sum.y),
                        fmaf(weight, values[i].z, sum.z), fmaf(weight, values[i].w, sum.w));
    }
  }
  if (op.operand) {
    store4(op.operand, row, column, sum);
  } else {
    *reinterpret_cast<float4*>(op.sums.row(row) + column) = sum;
  }
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Combine& op) {
  launch<combine_experts, kThreads>(queue, dim3(divide_up(op.expert_rows.stride, 4 * kThreads), pass.rows), op,
                                    pass.batch);
}

}  // namespace tf::sdk::cuda
