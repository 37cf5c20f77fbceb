#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/activation/cuda.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 128;

__global__ void __launch_bounds__(kThreads) silu_gate(SiluGate op) {
  release_next_kernel();
  wait_for_inputs();
  const uint32_t row = blockIdx.y;
  const uint32_t column = (blockIdx.x * kThreads + threadIdx.x) * 4;
  if (column >= op.up.stride()) return;
  const float4 gate = load4(op.gate.row(row) + column);
  const float4 up = load4(op.up.row(row) + column);
  store4(op.output, row, column,
         make_float4(silu(gate.x) * up.x, silu(gate.y) * up.y, silu(gate.z) * up.z, silu(gate.w) * up.w));
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const SiluGate& op) {
  launch<silu_gate, kThreads>(queue, dim3(divide_up(op.up.stride(), 4 * kThreads), pass.rows), op);
}

}  // namespace tf::sdk::cuda
