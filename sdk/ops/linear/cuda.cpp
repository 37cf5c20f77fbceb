#include "sdk/ops/linear/cuda.h"

#include <algorithm>

namespace tf::sdk::cuda {

uint32_t decode_slices(const Linear& linear) {
  // About 16 warps for each SM of a large card. Never taken from the card or the row count, which must not move bits.
  constexpr uint32_t kWantedWarps = 2048;
  constexpr uint32_t kMostSlices = 8;
  const uint32_t tiles = linear.weights.tiles() * std::max(linear.groups.top_k, 1U);
  uint32_t slices = 1;
  while (slices < kMostSlices && tiles * slices < kWantedWarps && 2 * slices <= linear.weights.chunks()) slices *= 2;
  return slices;
}

void run(const Queue& queue, const Pass& pass, const Linear& linear) {
  if (pass.role == Role::kDecode) return sliced_linear(queue, linear, pass.rows, decode_slices(linear));
  // A tiled block makes 256 x 64 outputs, so a small product would leave most SMs idle.
  constexpr uint32_t kFewestTiledBlocks = 49;
  const uint32_t blocks = divide_up(linear.weights.rows, 256) * divide_up(pass.rows, 64);
  if (linear.groups.tasks == nullptr && (blocks < kFewestTiledBlocks || pass.rows <= 32)) {
    sliced_linear(queue, linear, pass.rows, 1);
  } else {
    tiled_linear(queue, linear, pass.rows);
  }
}

}  // namespace tf::sdk::cuda
