#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/rowwise.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 512;
constexpr uint32_t kAtOnce = 8;  // columns that a thread loads before it stores any

__global__ void __launch_bounds__(kThreads) map_rows(Rowwise op) {
  release_next_kernel();
  const uint32_t row = blockIdx.x;
  const uint32_t width = op.width();
  const auto biased = op.biased_row(row);
  wait_for_inputs();

  float inverse_rms = 1;
  if (op.gain != nullptr) {
    float squares = 0;
#pragma unroll 4
    for (uint32_t column = threadIdx.x; column < width; column += kThreads) {
      squares = fmaf(biased(column), biased(column), squares);
    }
    inverse_rms = rsqrtf(block_reduce(squares, Add{}) / static_cast<float>(width) + op.epsilon);
  }
  const auto normed = [&](uint32_t column) {
    return op.gain != nullptr ? biased(column) * inverse_rms * op.gain[column] : biased(column);
  };

  for (uint32_t first = threadIdx.x; first < width; first += kAtOnce * kThreads) {
    float values[kAtOnce];
    // A step takes all of a thread's columns, so that each option is tested once.
    const auto each = [&](const auto& step) {
#pragma unroll
      for (uint32_t i = 0; i < kAtOnce; ++i) {
        if (first + i * kThreads < width) step(values[i], first + i * kThreads);
      }
    };
    each([&](float& value, uint32_t column) { value = normed(column); });
    if (op.activation != Activation::kNone)
      each([&](float& value, uint32_t) { value = activate(op.activation, value); });
    if (op.factor) each([&](float& value, uint32_t column) { value *= op.factor.row(row)[column]; });
    each([&](float& value, uint32_t) { value *= op.scale; });
    if (op.operand) {
      uint16_t* operand = op.operand.row(row);
      each([&](float value, uint32_t column) { operand[Operand::place(op.first_column + column)] = to_bf16(value); });
    }
    if (op.accumulate) each([&](float& value, uint32_t column) { value += op.output.row(row)[column]; });
    if (op.output) each([&](float value, uint32_t column) { op.output.row(row)[column] = value; });
  }
  if (op.output && width + threadIdx.x < padded(width)) op.output.row(row)[width + threadIdx.x] = 0;
  if (op.first_column + width == op.operand.width) clear_padding(op.operand, row);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Rowwise& op) { launch<map_rows, kThreads>(queue, pass.rows, op); }

}  // namespace tf::sdk::cuda
