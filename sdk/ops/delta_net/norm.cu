#include "sdk/ops/delta_net/norm.h"
#include "sdk/ops/delta_net/quads.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 256;

// A warp is one head of one row. Heads fill whole chunks, so the output has no padding.
__global__ void __launch_bounds__(kThreads) delta_norm_heads(DeltaNorm op) {
  static_assert(kDeltaDim % kChunk == 0);
  release_next_kernel();
  const uint32_t column = 4 * (blockIdx.x * kThreads + threadIdx.x);
  const float4 gain = load4(op.gain + column % kDeltaDim);
  wait_for_inputs();
  if (column >= op.input.width) return;

  const float4 y = load4(op.input.row(blockIdx.y) + column);
  const float4 z = load4(op.gate.row(blockIdx.y) + column);
  const float4 x = times(y, rsqrtf(warp_reduce(dot(y, y, 0), Add{}) / kDeltaDim + op.epsilon));
  store4(op.output, blockIdx.y, column,
         make_float4(x.x * gain.x * silu(z.x), x.y * gain.y * silu(z.y), x.z * gain.z * silu(z.z),
                     x.w * gain.w * silu(z.w)));
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const DeltaNorm& op) {
  launch<delta_norm_heads, kThreads>(queue, dim3(divide_up(op.input.width, 4 * kThreads), pass.rows), op);
}

}  // namespace tf::sdk::cuda
