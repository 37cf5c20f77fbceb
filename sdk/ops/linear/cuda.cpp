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

}  // namespace tf::sdk::cuda
