#include "plugins/radio/ops/layer_norm.h"

#include "plugins/radio/ops/eight.cuh"

namespace tf::radio::cuda {
namespace {

constexpr uint32_t kThreads = 128;
constexpr uint32_t kLoads = kMostNormWidth / 8 / 32;

// A warp holds a row in its registers, so the variance is that of the centred values at no cost in reads.
__global__ void __launch_bounds__(kThreads) layer_norm_rows(Normalize op) {
  const uint32_t row = blockIdx.x * (kThreads / 32) + threadIdx.x / 32;
  const uint32_t eights = op.width / 8;
  const auto each = [&](auto use) {
#pragma unroll
    for (uint32_t load = 0; load < kLoads; ++load) {
      const uint32_t index = 32 * load + threadIdx.x % 32;
      if (index < eights) use(load, index);
    }
  };
  release_next_kernel();
  if (blockIdx.x == 0) {
    each([&](uint32_t, uint32_t index) {
      prefetch_l2(op.gain + 8 * index);
      prefetch_l2(op.bias + 8 * index);
    });
  }
  wait_for_inputs();
  if (row >= op.rows) return;

  uint4 held[kLoads];
  each([&](uint32_t load, uint32_t index) {
    held[load] = reinterpret_cast<const uint4*>(op.x)[size_t{row} * eights + index];
  });

  float sum = 0;
  each([&](uint32_t load, uint32_t) { sum += Eight::of(held[load]).sum(); });
  const float mean = warp_reduce(sum, Add{}) / static_cast<float>(op.width);
  float squares = 0;
  each([&](uint32_t load, uint32_t) {
    const Eight x = Eight::of(held[load]);
    squares += Eight::from([&](int i) { return (x[i] - mean) * (x[i] - mean); }).sum();
  });
  const float scale = rsqrtf(warp_reduce(squares, Add{}) / static_cast<float>(op.width) + op.epsilon);

  each([&](uint32_t load, uint32_t index) {
    const Eight x = Eight::of(held[load]);
    const Eight gain = Eight::load(op.gain, index);
    const Eight bias = Eight::load(op.bias, index);
    const Eight out = Eight::from([&](int i) { return fmaf((x[i] - mean) * scale, gain[i], bias[i]); });
    out.store(op.out, size_t{row} * eights + index);
  });
}

}  // namespace

void run(const Queue& queue, const Normalize& op) {
  launch<layer_norm_rows, kThreads>(queue, divide_up(op.rows, kThreads / 32), op);
}

}  // namespace tf::radio::cuda
