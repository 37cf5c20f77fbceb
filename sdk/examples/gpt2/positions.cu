#include "positions.h"
#include "sdk/cuda/kernel.cuh"

using namespace tf::sdk;

constexpr uint32_t kThreads = 256;

static __global__ void __launch_bounds__(kThreads) add_position_rows(AddPositions op, const Batch* batch) {
  cuda::wait_for_inputs();
  // A graph may have been recorded for more rows than this batch has, and those have no position.
  if (blockIdx.x >= batch->rows) return;
  for (uint32_t i = threadIdx.x; i < op.x.width; i += kThreads) op.add(*batch, blockIdx.x, i);
}

void run(const cuda::Queue& queue, const Pass& pass, const AddPositions& op) {
  cuda::launch<add_position_rows, kThreads>(queue, pass.rows, op, pass.batch);
}
