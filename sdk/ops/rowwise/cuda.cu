#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/rowwise/cuda.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 512;
constexpr uint32_t kAtOnce = 8;  // columns that a thread loads before it stores any

__global__ void __launch_bounds__(kThreads) map_rows(Rowwise op) {
  release_next_kernel();
  const uint32_t row = blockIdx.x;
  const uint32_t width = op.input.width;
  const float* input = op.input.row(op.spread.slots > 0 ? op.spread.block_row(row) : row);
  const uint32_t first_bias = row % op.bias_rows * width;
  const auto biased = [&](uint32_t column) {
    return input[column] + (op.bias != nullptr ? op.bias[first_bias + column] : 0);
  };
  wait_for_inputs();

  float scale = 1;
  if (op.gain != nullptr) {
    float squares = 0;
#pragma unroll 4
    for (uint32_t column = threadIdx.x; column < width; column += kThreads) {
      squares = fmaf(biased(column), biased(column), squares);
    }
    scale = rsqrtf(block_reduce(squares, Add{}) / static_cast<float>(width) + op.epsilon);
  }
  const auto mapped = [&](uint32_t column) {
    float value = biased(column);
    if (op.gain != nullptr) value = value * scale * op.gain[column];
    if (op.silu) value = silu(value);
    return op.factor.data != nullptr ? value * op.factor.row(row)[column] : value;
  };

  for (uint32_t first = threadIdx.x; first < padded(width); first += kAtOnce * kThreads) {
    float values[kAtOnce];
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) values[i] = first + i * kThreads < width ? mapped(first + i * kThreads) : 0;
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      const uint32_t column = first + i * kThreads;
      if (op.output.data != nullptr && column < padded(width)) op.output.row(row)[column] = values[i];
      if (op.operand.data != nullptr && column < width) {
        op.operand.row(row)[Operand::place(op.first_column + column)] = to_bf16(values[i]);
      }
    }
  }
  if (op.first_column + width == op.operand.width) clear_padding(op.operand, row);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Rowwise& op) { launch<map_rows, kThreads>(queue, pass.rows, op); }

}  // namespace tf::sdk::cuda
