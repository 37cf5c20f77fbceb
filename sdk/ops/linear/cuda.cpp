#include "sdk/ops/linear/cuda.h"

#include <algorithm>

#include "sdk/ops/linear/hopper_formats.h"

namespace tf::sdk::cuda {
namespace {

// From how many rows on it pays a round's blocks to share activations. Small weights make too few blocks.
uint32_t fewest_wide_rows(const PackedMatrix& weights) {
  const uint32_t chunks = weights.tiles() * weights.chunks();
  return chunks > 4096 ? 24 : chunks >= 2048 ? 48 : kMaxRoundRows + 1;
}

bool is_wide(const Pass& pass, const Linear& linear, uint32_t slices) {
  const bool routed = linear.groups.tasks != nullptr;
  if (pass.role == Role::kDecode) {
    // A drafter's nodes are more rows than the slices' sums have room for.
    const bool has_room = slices == 1 || (linear.slice_sums != nullptr && pass.rows <= kMaxRoundRows);
    return !routed && has_room && pass.rows >= fewest_wide_rows(linear.weights);
  }
  // A block makes 256 x 64 outputs, so a small product would leave most SMs idle.
  constexpr uint32_t kFewestBlocks = 49;
  return routed || (pass.rows > 32 && divide_up(linear.weights.rows, 256) * divide_up(pass.rows, 64) >= kFewestBlocks);
}

uint32_t card_attribute(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 0;
  check(cudaGetDevice(&device), "finding the card");
  check(cudaDeviceGetAttribute(&value, attribute, device), "measuring the card");
  return value;
}

}  // namespace

uint32_t decode_slices(const Linear& linear) {
  // About 16 warps for each SM of a large card. Never taken from the card or the row count, which must not move bits.
  constexpr uint32_t kWantedWarps = 2048;
  const uint32_t tiles = linear.weights.tiles() * std::max(linear.groups.top_k, 1U);
  uint32_t slices = 1;
  while (slices < kMostSlices && tiles * slices < kWantedWarps && 2 * slices <= linear.weights.chunks()) slices *= 2;
  return slices;
}

size_t slice_sum_count(const Linear& linear) {
  const uint32_t slices = decode_slices(linear);
  if (linear.groups.top_k > 0 || slices == 1 || fewest_wide_rows(linear.weights) > kMaxRoundRows) return 0;
  return size_t{slices} * kMaxRoundRows * padded(linear.weights.rows);
}

uint32_t shared_to_spread(const PackedMatrix& weights, uint32_t blocks) {
  constexpr size_t kFewestBytes = 18'000'000;
  if (weights.matrix_bytes() < kFewestBytes) return 0;
  const uint32_t share = divide_up(blocks, card_attribute(cudaDevAttrMultiProcessorCount));
  return card_attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor) / (share + 1);
}

void run(const Queue& queue, const Pass& pass, const Linear& linear) {
  const uint32_t slices = pass.role == Role::kDecode ? decode_slices(linear) : 1;
  if (!is_wide(pass, linear, slices)) return sliced_linear(queue, linear, pass.rows, slices);
  const bool hopper = queue.hopper && has_hopper_product(linear.weights.format);
  (hopper ? hopper_linear : tiled_linear)(queue, linear, pass, slices);
}

}  // namespace tf::sdk::cuda
