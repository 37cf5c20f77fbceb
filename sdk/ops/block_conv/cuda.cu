#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/block_conv/cuda.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 256;

__global__ void __launch_bounds__(kThreads) convolve_blocks(ConvolveBlocks op) {
  release_next_kernel();
  wait_for_inputs();
  const uint32_t row = blockIdx.y;
  const uint32_t column = blockIdx.x * kThreads + threadIdx.x;
  const uint32_t width = op.input.width;
  if (column >= padded(width)) return;
  float value = 0;
  if (column < width) {
    const uint32_t groups = op.deltas.width / 4;
    const float* base = op.base + 2 * op.side * width + column;
    const float* deltas = op.deltas.row(row) + 2 * op.side * groups + column / (width / groups);
    value = (base[0] + deltas[0]) * op.input.row(row)[column];
    if (row % op.block_rows != 0) value = fmaf(base[width] + deltas[groups], op.input.row(row - 1)[column], value);
  }
  if (op.operand.data != nullptr) {
    op.operand.row(row)[Operand::place(column)] = to_bf16(value);
  } else {
    op.sums.row(row)[column] += value;
  }
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const ConvolveBlocks& op) {
  launch<convolve_blocks, kThreads>(queue, dim3(divide_up(op.input.stride(), kThreads), pass.rows), op);
}

}  // namespace tf::sdk::cuda
