#include "plugins/idol/ops/conv/cuda_fma.cuh"

namespace tf::idol::cuda {
namespace {

using Same = FmaTile<3, 1, 16, 8, 8>;
using Down = FmaTile<3, 2, 16, 8, 8>;
using Point = FmaTile<1, 1, 16, 8, 8>;
using Picture = FmaTile<3, 1, 8, 8, 8, true>;
using Narrow = FmaTile<3, 1, 4, 4, 1>;

__global__ void __launch_bounds__(Same::kThreads, 2) conv_3x3(FmaConv op, uint32_t row) { Same::compute(op, row); }
__global__ void __launch_bounds__(Down::kThreads, 2) conv_down(FmaConv op, uint32_t row) { Down::compute(op, row); }
__global__ void __launch_bounds__(Point::kThreads, 2) conv_1x1(FmaConv op, uint32_t row) { Point::compute(op, row); }
__global__ void __launch_bounds__(Narrow::kThreads) conv_narrow(FmaConv op, uint32_t row) { Narrow::compute(op, row); }
__global__ void __launch_bounds__(Picture::kThreads, 2) conv_in(FmaConv op, uint32_t row) { Picture::compute(op, row); }

template <typename Tile>
__global__ void __launch_bounds__(Tile::kThreads) planted_conv(FmaConv op, uint32_t row) {
  Tile::compute(op, row);
}

// Small threads, which compile quickly.
template <uint32_t kStride, bool kPicture, Flaw kFlaw>
void start_planted(const Queue& queue, const FmaConv& op) {
  using Tile = FmaTile<3, kStride, 4, 8, 8, kPicture, kFlaw>;
  Tile::template start<planted_conv<Tile>>(queue, op, {0, op.shape.out_height()});
}

}  // namespace

void run(const Queue& queue, const FmaConv& op, Band band) {
  if (op.picture != nullptr) return Picture::start<conv_in>(queue, op, band);
  if (op.shape.narrow()) return Narrow::start<conv_narrow>(queue, op, band);
  if (op.shape.window == Window::kDown) return Down::start<conv_down>(queue, op, band);
  if (op.shape.window == Window::kPoint) return Point::start<conv_1x1>(queue, op, band);
  Same::start<conv_3x3>(queue, op, band);
}

void run_planted(const Queue& queue, const FmaConv& op, Flaw flaw) {
  if (op.picture != nullptr) return start_planted<1, true, Flaw::kHalfInput>(queue, op);
  if (flaw == Flaw::kPadsBefore) return start_planted<2, false, Flaw::kPadsBefore>(queue, op);
  if (flaw == Flaw::kHalfSums) return start_planted<1, false, Flaw::kHalfSums>(queue, op);
  start_planted<1, false, Flaw::kHalfInput>(queue, op);
}

}  // namespace tf::idol::cuda
