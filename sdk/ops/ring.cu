#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/ring.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 256;

__global__ void __launch_bounds__(kThreads) store_ring(StoreRing op, const Batch* batch) {
  release_next_kernel();
  wait_for_inputs();
  const uint32_t row = blockIdx.y;
  const uint32_t column = blockIdx.x * kThreads + threadIdx.x;
  if (row >= batch->rows || column >= op.input.width) return;
  if (float* to = op.destination(*batch, row)) to[column] = op.input.row(row)[column];
}

__global__ void __launch_bounds__(kThreads) previous_rows(PreviousRows op, const Batch* batch) {
  release_next_kernel();
  wait_for_inputs();
  const uint32_t row = blockIdx.y;
  const uint32_t column = blockIdx.x * kThreads + threadIdx.x;
  if (row >= batch->rows || column >= padded(op.output.width)) return;
  const float* source = op.source(*batch, row);
  op.output.row(row)[column] = source != nullptr && column < op.output.width ? source[column] : 0;
}

dim3 grid(const Pass& pass, const Rows& rows) { return {divide_up(padded(rows.width), kThreads), pass.rows}; }

}  // namespace

void run(const Queue& queue, const Pass& pass, const StoreRing& op) {
  launch<store_ring, kThreads>(queue, grid(pass, op.input), op, pass.batch);
}

void run(const Queue& queue, const Pass& pass, const PreviousRows& op) {
  launch<previous_rows, kThreads>(queue, grid(pass, op.output), op, pass.batch);
}

}  // namespace tf::sdk::cuda
