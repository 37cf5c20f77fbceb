#include "plugins/idol/ops/kernel.cuh"
#include "plugins/idol/ops/rows.h"

namespace tf::idol::cuda {
namespace {

constexpr uint32_t kThreads = 128;

__device__ float clamped(float log_variance) {
  constexpr float kLeast = formula::kLeastLogVariance;
  constexpr float kMost = formula::kMostLogVariance;
  return log_variance < kLeast ? kLeast : log_variance > kMost ? kMost : log_variance;
}

__device__ float row_value(const ConditionRows& op, uint32_t row, uint32_t k) {
  const uint32_t patch = op.patch;
  const uint32_t across = op.cells_across / patch;
  const uint32_t dy = k / patch % patch;
  const uint32_t dx = k % patch;
  const size_t cell = size_t{row / across * patch + dy} * op.cells_across + row % across * patch + dx;
  const uint32_t channel = k / (patch * patch);
  const float* moments = op.moments + 2 * cell * op.channels + channel;
  float latent = moments[0];
  if (op.noise != nullptr) {
    latent = fmaf(expf(clamped(moments[op.channels]) / 2), op.noise[cell * op.channels + channel], latent);
  }
  return (latent - op.mean[k]) / op.deviation[k];
}

__global__ void __launch_bounds__(kThreads) condition_rows(ConditionRows op) {
  wait_for_inputs();
  const uint32_t row = blockIdx.x;
  for (uint32_t k = threadIdx.x; k < op.row_width(); k += kThreads) {
    op.rows[size_t{row} * op.row_width() + k] = row < op.zero_rows ? 0 : row_value(op, row - op.zero_rows, k);
  }
}

}  // namespace

void run(const Queue& queue, const ConditionRows& op) {
  launch<condition_rows, kThreads>(queue, op.zero_rows + op.patches, op);
}

}  // namespace tf::idol::cuda
