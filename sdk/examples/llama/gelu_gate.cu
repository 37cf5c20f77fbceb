#include "gelu_gate.h"
#include "sdk/cuda/kernel.cuh"

using namespace tf::sdk::cuda;

namespace llama {
namespace {

constexpr uint32_t kThreads = 128;

// A thread takes four columns. It also writes the padding, whose zeros stay zeros.
__global__ void __launch_bounds__(kThreads) gelu_gate_rows(GeluGate op) {
  release_next_kernel();
  wait_for_inputs();
  const uint32_t row = blockIdx.y;
  const uint32_t column = (blockIdx.x * kThreads + threadIdx.x) * 4;
  if (column >= op.up.stride()) return;
  const float4 gate = load4(op.gate.row(row) + column);
  const float4 up = load4(op.up.row(row) + column);
  store4(op.output, row, column,
         make_float4(gelu(gate.x) * up.x, gelu(gate.y) * up.y, gelu(gate.z) * up.z, gelu(gate.w) * up.w));
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const GeluGate& op) {
  launch<gelu_gate_rows, kThreads>(queue, dim3(divide_up(op.up.stride(), 4 * kThreads), pass.rows), op);
}

}  // namespace llama
