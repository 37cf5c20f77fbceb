#include "sdk/cuda/kernel.cuh"
#include "sdk/drafters/lilicorr/block_conv.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 256;

__global__ void __launch_bounds__(kThreads) convolve_blocks(ConvolveBlocks op) {
  release_next_kernel();
  wait_for_inputs();
  const uint32_t row = blockIdx.y;
  const uint32_t column = blockIdx.x * kThreads + threadIdx.x;
  if (column >= padded(op.input.width)) return;
  const float value = column < op.input.width ? op.result(row, column) : 0;
  if (op.operand) {
    op.operand.row(row)[Operand::place(column)] = to_bf16(value);
  } else {
    op.sums.row(row)[column] += value;
  }
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const ConvolveBlocks& op) {
  launch<convolve_blocks, kThreads>(queue, dim3(divide_up(op.input.stride, kThreads), pass.rows), op);
}

}  // namespace tf::sdk::cuda
