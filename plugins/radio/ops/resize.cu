#include "plugins/radio/ops/resize.h"

#include "sdk/cuda/kernel.cuh"

namespace tf::radio::cuda {
namespace {

using namespace sdk::cuda;
using sdk::divide_up;

constexpr uint32_t kThreads = 256;

// A thread makes one pixel, in both kernels.
__global__ void __launch_bounds__(kThreads) resize_width(Resize op) {
  const uint32_t pixel = blockIdx.x * kThreads + threadIdx.x;
  release_next_kernel();
  wait_for_inputs();
  if (pixel >= op.band.lines * op.to_width) return;

  const uint8_t* line = op.band.pixels + size_t{3} * (pixel / op.to_width) * op.from_width;
  const Taps taps(op.filter, op.from_width, op.to_width, pixel % op.to_width);
  float sums[3] = {};
  float total = 0;
  for (uint32_t x = taps.first(); x < taps.end(); ++x) {
    const float weight = taps.weight(x);
    total += weight;
    for (int c = 0; c < 3; ++c) sums[c] = fmaf(weight, line[3 * x + c], sums[c]);
  }
  for (int c = 0; c < 3; ++c) op.narrowed[size_t{3} * pixel + c] = sums[c] / total;
}

// Pixels [first, end) are those with a tap in the band.
__global__ void __launch_bounds__(kThreads) resize_height(Resize op, uint32_t first, uint32_t end) {
  const uint32_t pixel = first + blockIdx.x * kThreads + threadIdx.x;
  release_next_kernel();
  wait_for_inputs();
  if (pixel >= end) return;

  const uint32_t x = pixel % op.to_width;
  const uint32_t y = pixel / op.to_width;
  const uint32_t band_end = op.band.first_line + op.band.lines;
  const Taps taps(op.filter, op.from_height, op.to_height, y);
  float* unfinished = op.unfinished + size_t{3} * pixel;
  float sums[3];
  for (int c = 0; c < 3; ++c) sums[c] = taps.first() < op.band.first_line ? unfinished[c] : 0;
  for (uint32_t line = max(taps.first(), op.band.first_line); line < min(taps.end(), band_end); ++line) {
    const float weight = taps.weight(line);
    const float* source = op.narrowed + size_t{3} * ((line - op.band.first_line) * op.to_width + x);
    for (int c = 0; c < 3; ++c) sums[c] = fmaf(weight, source[c], sums[c]);
  }
  if (taps.end() > band_end) {
    for (int c = 0; c < 3; ++c) unfinished[c] = sums[c];
    return;
  }

  const uint32_t side = op.patch_side;
  const float total = taps.total();
  uint16_t* patch = op.patches + size_t{y / side * (op.to_width / side) + x / side} * op.patch_stride;
  for (int c = 0; c < 3; ++c) {
    patch[(c * side + y % side) * side + x % side] = to_bf16((sums[c] / total / 255 - op.mean[c]) / op.deviation[c]);
  }
}

// How many of the resized lines, from the top, have taps that satisfy `above`.
template <typename Above>
uint32_t count_lines(const Resize& op, Above above) {
  uint32_t low = 0;
  for (uint32_t high = op.to_height; low < high;) {
    const uint32_t middle = (low + high) / 2;
    if (above(Taps(op.filter, op.from_height, op.to_height, middle))) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace

void run(const Queue& queue, const Resize& op) {
  const uint32_t first =
      op.to_width * count_lines(op, [&](const Taps& taps) { return taps.end() <= op.band.first_line; });
  const uint32_t end = op.to_width * count_lines(op, [&](const Taps& taps) {
                         return taps.first() < op.band.first_line + op.band.lines;
                       });
  if (first == end) return;  // a bilinear filter skips lines
  launch<resize_width, kThreads>(queue, divide_up(op.band.lines * op.to_width, kThreads), op);
  launch<resize_height, kThreads>(queue, divide_up(end - first, kThreads), op, first, end);
}

}  // namespace tf::radio::cuda
