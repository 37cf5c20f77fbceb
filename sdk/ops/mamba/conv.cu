#include "sdk/ops/mamba/column.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 128;
constexpr int kStrip = ConvColumn::kStrip;

// A thread takes one column of one run, and every gridDim.y-th strip of its steps.
__global__ void __launch_bounds__(kThreads) mamba_conv_steps(MambaConv op, Pass pass) {
  release_next_kernel();
  const uint32_t column = blockIdx.x * kThreads + threadIdx.x;
  if (blockIdx.z >= pass.batch->run_count || column >= op.channels + op.heads) return;
  const BatchRun& run = pass.batch->runs[blockIdx.z];
  const ConvColumn own(op, run, column);
  float* steps =
      op.steps.row(run.first_step) + (column < op.channels ? column : op.channels + 4 * (column - op.channels));
  if (blockIdx.y == 0) own.prefetch_history();
  wait_for_inputs();

  const size_t stride = op.steps.stride;
  for (int first = blockIdx.y * kStrip; first < own.steps(); first += gridDim.y * kStrip) {
    own.write_strip(first, steps + first * stride, stride, pass.role == Role::kDecode);
  }
  // A piece can wrap around the ring, so its rows are saved by the only thread that reads the history.
  if (pass.role == Role::kPrefill && blockIdx.y == 0) own.save_last_rows();
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const MambaConv& op) {
  const uint32_t strips = pass.role == Role::kPrefill       ? divide_up(pass.rows, 2 * kStrip)
                          : pass.rows > 1 && pass.rows < 48 ? 2
                                                            : 1;
  launch<mamba_conv_steps, kThreads>(queue, dim3(divide_up(op.channels + op.heads, kThreads), strips, pass.runs), op,
                                     pass);
}

}  // namespace tf::sdk::cuda
