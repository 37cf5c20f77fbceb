#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/trail/cuda.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 256;

__global__ void __launch_bounds__(kThreads) remember_rows(Remember op, const Batch* batch) {
  release_next_kernel();
  wait_for_inputs();
  const uint32_t row = blockIdx.y;
  const uint32_t column = blockIdx.x * kThreads + threadIdx.x;
  if (row >= batch->rows || column >= op.input.width) return;
  const BatchRun& run = batch->run_at(row);
  const uint32_t index = row - run.first_row;
  if (index + kMaxWindowRows >= run.rows)
    op.trail.at(run.lane, run.position + index)[column] = op.input.row(row)[column];
}

__global__ void __launch_bounds__(kThreads) recall_rows(Recall op, const Batch* batch) {
  release_next_kernel();
  wait_for_inputs();
  const uint32_t row = blockIdx.y;
  const uint32_t column = blockIdx.x * kThreads + threadIdx.x;
  if (row >= batch->rows || column >= op.output.stride()) return;
  const BatchRun& run = batch->run_at(row);
  const float* source = run.position > 0 ? op.trail.at(run.lane, run.position - 1) : nullptr;
  if (op.own.data != nullptr && row > run.first_row) source = op.own.row(row - 1);
  op.output.row(row)[column] = source != nullptr && column < op.output.width ? source[column] : 0;
}

dim3 grid(const Pass& pass, const Trail& trail) { return {divide_up(trail.rows.stride(), kThreads), pass.rows}; }

}  // namespace

void run(const Queue& queue, const Pass& pass, const Remember& op) {
  launch<remember_rows, kThreads>(queue, grid(pass, op.trail), op, pass.batch);
}

void run(const Queue& queue, const Pass& pass, const Recall& op) {
  launch<recall_rows, kThreads>(queue, grid(pass, op.trail), op, pass.batch);
}

}  // namespace tf::sdk::cuda
