#include "layer_norm.h"
#include "sdk/cuda/kernel.cuh"

using namespace tf::sdk;

constexpr uint32_t kThreads = 256;

// A block takes a row, so the order of its sums does not depend on the other rows.
static __global__ void __launch_bounds__(kThreads) layer_norm_rows(LayerNorm op) {
  cuda::wait_for_inputs();
  const uint32_t width = op.input.width;
  const float* x = op.input.row(blockIdx.x);
  double sum = 0;
  for (uint32_t i = threadIdx.x; i < width; i += kThreads) sum += x[i];
  const double mean = cuda::block_reduce(sum, cuda::Add{}) / width;
  double squares = 0;
  for (uint32_t i = threadIdx.x; i < width; i += kThreads) squares += (x[i] - mean) * (x[i] - mean);
  const double scale = rsqrt(cuda::block_reduce(squares, cuda::Add{}) / width + op.epsilon);
  for (uint32_t i = threadIdx.x; i < width; i += kThreads) {
    op.output.row(blockIdx.x)[Operand::place(i)] = cuda::to_bf16((x[i] - mean) * scale * op.gain[i] + op.bias[i]);
  }
  cuda::clear_padding(op.output, blockIdx.x);
}

void run(const cuda::Queue& queue, const Pass& pass, const LayerNorm& op) {
  cuda::launch<layer_norm_rows, kThreads>(queue, pass.rows, op);
}
