#include "sdk/cuda/launch.h"
#include "sdk/ops/linear/gated.h"

namespace tf::sdk::cuda {
namespace {

bool has_hopper_kernel(const Queue& queue, const Linear& linear) {
  return queue.hopper && linear.items_drawn != nullptr && has_hopper_gemm(linear.weights.format);
}

bool is_wide(const Pass& pass, const Linear& linear, uint32_t slices, bool hopper) {
  const bool routed = linear.groups.tasks != nullptr;
  if (pass.role == Role::kDecode) {
    const bool can = hopper || slices == 1 || linear.has_slice_sums(pass.rows);
    return !routed && can && pass.rows >= fewest_wide_rows(linear.weights, hopper);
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
  const bool hopper = has_hopper_kernel(queue, linear);
  if (!is_wide(pass, linear, slices, hopper)) return sliced_linear(queue, linear, pass, slices);
  (hopper ? hopper_linear : tiled_linear)(queue, linear, pass, slices);
}

void run(const Queue& queue, const Pass& pass, const GatedLinear& op) {
  if (has_hopper_kernel(queue, op.up) && is_wide(pass, op.up, 1, true))
    return persistent_linear(queue, op.whole(), pass, &op.gate);
  run(queue, pass, op.gate);
  run(queue, pass, op.up);
  run(queue, pass, op.activate);
}

}  // namespace tf::sdk::cuda
