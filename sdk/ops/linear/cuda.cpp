#include "sdk/cuda/launch.h"
#include "sdk/ops/linear/linear.h"

namespace tf::sdk::cuda {
namespace {

bool is_wide(const Pass& pass, const Linear& linear, uint32_t slices) {
  const bool routed = linear.groups.tasks != nullptr;
  if (pass.role == Role::kDecode) {
    // A drafter's nodes are more rows than the slices' sums have room for.
    const bool has_room = slices == 1 || (linear.slice_sums != nullptr && pass.rows <= kMaxRoundRows);
    return !routed && has_room && pass.rows >= fewest_wide_rows(linear.weights);
  }
  // A block makes 256 x 64 outputs, so a small GEMM would leave most SMs idle.
  constexpr uint32_t kFewestBlocks = 49;
  return routed || (pass.rows > 32 && divide_up(linear.weights.rows, 256) * divide_up(pass.rows, 64) >= kFewestBlocks);
}

}  // namespace

uint32_t shared_to_spread(const PackedMatrix& weights, uint32_t blocks) {
  constexpr size_t kFewestBytes = 18'000'000;
  if (weights.matrix_bytes() < kFewestBytes) return 0;
  const uint32_t share = divide_up(blocks, card_attribute(cudaDevAttrMultiProcessorCount));
  return card_attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor) / (share + 1);
}

void run(const Queue& queue, const Pass& pass, const Linear& linear) {
  const uint32_t slices = pass.role == Role::kDecode ? decode_slices(linear) : 1;
  if (pass.role == Role::kDecode && sums_integers(linear)) return integer_linear(queue, linear, pass, slices);
  if (!is_wide(pass, linear, slices)) return sliced_linear(queue, linear, pass, slices);
  const bool hopper =
      queue.hopper && linear.items_drawn != nullptr && has_hopper_gemm(linear.weights.format, pass.role);
  (hopper ? hopper_linear : tiled_linear)(queue, linear, pass, slices);
}

}  // namespace tf::sdk::cuda
