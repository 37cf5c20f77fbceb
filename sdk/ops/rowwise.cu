#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/rowwise.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 512;
constexpr uint32_t kAtOnce = 8;  // columns that a thread loads before it stores any

using Values = float[kAtOnce];

// This thread's columns from `first` on, or `absent` for a null row. Nothing uses a load before all are in flight.
__device__ inline void load(Values& values, const float* row, uint32_t first, uint32_t width, float absent) {
#pragma unroll
  for (float& value : values) value = absent;
  if (row == nullptr) return;
#pragma unroll
  for (uint32_t i = 0; i < kAtOnce; ++i) values[i] = first + i * kThreads < width ? row[first + i * kThreads] : absent;
}

__global__ void __launch_bounds__(kThreads) map_rows(Rowwise op) {
  release_next_kernel();
  const uint32_t row = blockIdx.x;
  const uint32_t width = op.width();
  const float* input = op.input_of(row);
  uint32_t first = threadIdx.x;
  Values values;
  Values biases;
  Values gains;
  const auto each = [&](const auto& step) {
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      if (first + i * kThreads < width) step(i, first + i * kThreads);
    }
  };
  const auto load_constants = [&] {
    load(biases, op.bias_of(row), first, width, 0);
    load(gains, op.gain, first, width, 1);
  };
  // A row that one step takes whole is loaded once.
  const bool is_held = width <= kAtOnce * kThreads;
  const auto load_inputs = [&] {
    if (!is_held) load_constants();
    load(values, input, first, width, 0);
  };
  if (is_held) load_constants();
  wait_for_inputs();

  float inverse_rms = 1;
  if (op.gain != nullptr) {
    float squares = 0;
    for (; first < width; first += kAtOnce * kThreads) {
      load_inputs();
      each([&](uint32_t i, uint32_t) { squares = fmaf(values[i] + biases[i], values[i] + biases[i], squares); });
    }
    inverse_rms = rsqrtf(block_reduce(squares, Add{}) / static_cast<float>(width) + op.epsilon);
  }

  for (first = threadIdx.x; first < width; first += kAtOnce * kThreads) {
    if (op.gain == nullptr || !is_held) load_inputs();
    Values factors;
    Values addends;
    load(factors, op.factor ? op.factor.row(row) : nullptr, first, width, 1);
    load(addends, op.accumulate ? op.output.row(row) : nullptr, first, width, -0.0F);
    each([&](uint32_t i, uint32_t column) {
      const float activated = activate(op.activation, (values[i] + biases[i]) * inverse_rms * gains[i]);
      const float value = activated * factors[i] * op.scale;
      if (op.operand) op.operand.row(row)[Operand::place(op.first_column + column)] = to_bf16(value);
      if (op.output) op.output.row(row)[column] = value + addends[i];
    });
  }
  if (op.output && width + threadIdx.x < padded(width)) op.output.row(row)[width + threadIdx.x] = 0;
  if (op.first_column + width == op.operand.width) clear_padding(op.operand, row);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Rowwise& op) { launch<map_rows, kThreads>(queue, pass.rows, op); }

}  // namespace tf::sdk::cuda
