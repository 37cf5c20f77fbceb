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
  float values[kAtOnce] = {};
  uint32_t first = threadIdx.x;
  // A step takes all of a thread's columns, so that each option is tested once, and its loads are in flight together.
  const auto each = [&](const auto& step) {
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      if (first + i * kThreads < width) step(values[i], first + i * kThreads);
    }
  };
  const auto load = [&] { each([&](float& value, uint32_t column) { value = biased(column); }); };
  if (op.gain != nullptr) each([&](float, uint32_t column) { prefetch_l2(op.gain + column); });
  wait_for_inputs();

  float inverse_rms = 1;
  if (op.gain != nullptr) {
    float squares = 0;
    for (; first < width; first += kAtOnce * kThreads) {
      load();
      each([&](float value, uint32_t) { squares = fmaf(value, value, squares); });
    }
    inverse_rms = rsqrtf(block_reduce(squares, Add{}) / static_cast<float>(width) + op.epsilon);
  }

  for (first = threadIdx.x; first < width; first += kAtOnce * kThreads) {
    if (op.gain == nullptr || width > kAtOnce * kThreads) load();
    if (op.gain != nullptr) each([&](float& value, uint32_t column) { value = value * inverse_rms * op.gain[column]; });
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
