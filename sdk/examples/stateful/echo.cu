#include "echo.h"
#include "sdk/cuda/kernel.cuh"

using namespace tf::sdk;

namespace {

constexpr uint32_t kThreads = 128;

__global__ void __launch_bounds__(kThreads) echo_columns(Echo op, Pass pass) {
  cuda::wait_for_inputs();
  const uint32_t column = blockIdx.x * kThreads + threadIdx.x;
  // A graph may have been recorded for more runs than this batch has.
  if (blockIdx.y < pass.batch->run_count && column < op.input.width) {
    op.advance(pass.role, pass.batch->runs[blockIdx.y], column);
  }
}

}  // namespace

void run(const cuda::Queue& queue, const Pass& pass, const Echo& op) {
  cuda::launch<echo_columns, kThreads>(queue, dim3(divide_up(op.input.width, kThreads), pass.runs), op, pass);
}
