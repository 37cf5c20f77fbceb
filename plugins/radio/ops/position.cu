#include "plugins/radio/ops/position.h"

#include "plugins/radio/ops/eight.cuh"

namespace tf::radio::cuda {
namespace {

constexpr uint32_t kThreads = 160;

__device__ inline Eight blended(const Eight& low, const Eight& high, float share) {
  return Eight::from([&](int i) { return (1 - share) * low[i] + share * high[i]; });
}

__device__ inline Eight position(const PlacePositions& op, uint32_t patch, uint32_t index) {
  const uint32_t side = max(op.grid_width, op.grid_height);
  const Blend x = blend_at(op.table_side, side, patch % op.grid_width, op.align_corners);
  const Blend y = blend_at(op.table_side, side, patch / op.grid_width, op.align_corners);
  const auto along = [&](uint32_t line) {
    const uint16_t* rows = op.table + size_t{line} * op.table_side * op.width;
    return blended(Eight::load(rows + x.low * op.width, index), Eight::load(rows + x.high * op.width, index), x.share);
  };
  return blended(along(y.low), along(y.high), y.share);
}

__global__ void __launch_bounds__(kThreads) place_positions(PlacePositions op) {
  const uint32_t row = blockIdx.x;
  release_next_kernel();
  wait_for_inputs();
  for (uint32_t index = threadIdx.x; index < op.width / 8; index += kThreads) {
    const Eight out = row < op.prefix_rows ? Eight::load(op.prefix + row * op.width, index)
                                           : position(op, row - op.prefix_rows, index);
    out.store(op.out + size_t{row} * op.width, index);
  }
}

}  // namespace

void run(const Queue& queue, const PlacePositions& op) {
  launch<place_positions, kThreads>(queue, op.prefix_rows + op.grid_width * op.grid_height, op);
}

}  // namespace tf::radio::cuda
