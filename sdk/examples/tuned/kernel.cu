// Replaces one op's kernel on CUDA. tf-check holds it to that op's case, as rms_norm.replaced.
#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/rms_norm.h"

namespace {

using namespace tf::sdk;

constexpr uint32_t kThreads = 1024;

// A block is one row. Input and gain are padded with zeros, and the output must be too.
__global__ void __launch_bounds__(kThreads) wide_rms_norm(RmsNorm op) {
  cuda::release_next_kernel();
  cuda::wait_for_inputs();
  const float* input = op.input.row(blockIdx.x);
  float squares = 0;
  for (uint32_t i = threadIdx.x; i < op.input.width; i += kThreads) squares = fmaf(input[i], input[i], squares);
  const float scale = rsqrtf(cuda::block_reduce(squares, cuda::Add{}) / op.input.width + op.epsilon);
  for (uint32_t i = threadIdx.x; i < padded(op.input.width); i += kThreads) {
    op.output.row(blockIdx.x)[Operand::place(i)] =
        cuda::to_bf16(i < op.input.width ? input[i] * scale * op.gain[i] : 0);
  }
}

void launch_wide_rms_norm(const cuda::Queue& queue, const Pass& pass, const RmsNorm& op) {
  cuda::launch<wide_rms_norm, kThreads>(queue, pass.rows, op);
}

const Replacement kNorm(launch_wide_rms_norm, {"wide_rms_norm"});

}  // namespace
