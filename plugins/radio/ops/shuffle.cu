#include "plugins/radio/ops/shuffle.h"

#include "plugins/radio/ops/eight.cuh"

namespace tf::radio::cuda {
namespace {

constexpr uint32_t kThreads = 128;

// A block makes a row, and each of its warps takes one of the four patches.
__global__ void __launch_bounds__(kThreads) shuffle_and_norm(Shuffle op) {
  const uint32_t part = threadIdx.x / 32;
  const uint32_t eights = op.width / 8;
  const uint16_t* patch = op.features + size_t{formula::shuffled_patch(op.grid_width, blockIdx.x, part)} * op.width;
  release_next_kernel();
  wait_for_inputs();

  float squares = 0;
  for (uint32_t index = threadIdx.x % 32; index < eights; index += 32) {
    const Eight x = Eight::load(patch, index);
    squares += Eight::from([&](int i) { return x[i] * x[i]; }).sum();
  }
  const float scale = rsqrtf(block_reduce(squares, Add{}) / static_cast<float>(4 * op.width) + op.epsilon);
  for (uint32_t index = threadIdx.x % 32; index < eights; index += 32) {
    const Eight x = Eight::load(patch, index);
    const Eight gain = Eight::load(op.gain, part * eights + index);
    const Eight out = Eight::from([&](int i) { return x[i] * scale * gain[i]; });
    out.store(op.out, (size_t{blockIdx.x} * 4 + part) * eights + index);
  }
}

}  // namespace

void run(const Queue& queue, const Shuffle& op) { launch<shuffle_and_norm, kThreads>(queue, op.rows, op); }

}  // namespace tf::radio::cuda
