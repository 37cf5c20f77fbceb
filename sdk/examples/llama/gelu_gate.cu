#include "gelu_gate.h"
#include "sdk/cuda/kernel.cuh"

using namespace tf::sdk::cuda;

namespace llama {

// A thread takes one column. Rows are padded with zeros to whole chunks, and those must come out as zeros too.
__global__ void __launch_bounds__(kChunk) gelu_gate_rows(GeluGate op) {
  wait_for_inputs();
  const uint32_t row = blockIdx.y;
  const uint32_t column = blockIdx.x * kChunk + threadIdx.x;
  const float value = column < op.up.width ? gelu(op.gate.row(row)[column]) * op.up.row(row)[column] : 0;
  op.output.row(row)[Operand::place(column)] = to_bf16(value);
}

void run(const Queue& queue, const Pass& pass, const GeluGate& op) {
  launch<gelu_gate_rows, kChunk>(queue, dim3(divide_up(op.up.width, kChunk), pass.rows), op);
}

}  // namespace llama
