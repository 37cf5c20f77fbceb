#include "sdk/ops/norm.cuh"
#include "sdk/ops/rms_norm.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 512;
constexpr int kHeld = 2;  // groups of 4 columns that a thread keeps in registers; wider rows are read again

__global__ void __launch_bounds__(kThreads) rms_norm_rows(RmsNorm op) {
  release_next_kernel();
  const uint32_t width = op.input.stride;
  const float* input = op.input.row(blockIdx.x);
  const auto column_of = [](int i) { return 4 * (i * kThreads + threadIdx.x); };
  float4 weights[kHeld];
  float4 values[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) weights[i] = column_of(i) < width ? load4(op.gain + column_of(i)) : float4{};
  wait_for_inputs();
#pragma unroll
  for (int i = 0; i < kHeld; ++i) values[i] = column_of(i) < width ? load4(input + column_of(i)) : float4{};

  float squares = 0;
  const auto add = [&](float4 v) { squares += sum_of_squares(v); };
#pragma unroll
  for (int i = 0; i < kHeld; ++i) add(values[i]);
  for (int i = kHeld; column_of(i) < width; ++i) add(load4(input + column_of(i)));
  const float scale = norm_scale(block_reduce(squares, Add{}), op.input.width, op.epsilon);

  const auto store = [&](int i, float4 v, float4 w) {
    store4(op.output, blockIdx.x, column_of(i), normalized(v, scale, w));
  };
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    if (column_of(i) < width) store(i, values[i], weights[i]);
  }
  for (int i = kHeld; column_of(i) < width; ++i) store(i, load4(input + column_of(i)), load4(op.gain + column_of(i)));
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const RmsNorm& op) {
  launch<rms_norm_rows, kThreads>(queue, pass.rows, op);
}

}  // namespace tf::sdk::cuda
