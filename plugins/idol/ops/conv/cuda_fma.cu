#include "plugins/idol/ops/conv/cuda_fma.cuh"

namespace tf::idol::cuda {
namespace {

using Same = FmaTile<3, 1, 16, 8, 8>;
using Down = FmaTile<3, 2, 16, 8, 8>;
using Point = FmaTile<1, 1, 16, 8, 8>;
using Picture = FmaTile<3, 1, 8, 8, 8, true>;
using Narrow = FmaTile<3, 1, 4, 4, 1>;

__global__ void __launch_bounds__(Same::kThreads, 2) conv_3x3(FmaConv op) { Same::compute(op); }
__global__ void __launch_bounds__(Down::kThreads, 2) conv_down(FmaConv op) { Down::compute(op); }
__global__ void __launch_bounds__(Point::kThreads, 2) conv_1x1(FmaConv op) { Point::compute(op); }
__global__ void __launch_bounds__(Narrow::kThreads) conv_narrow(FmaConv op) { Narrow::compute(op); }
__global__ void __launch_bounds__(Picture::kThreads, 2) conv_in(FmaConv op) { Picture::compute(op); }

}  // namespace

void run(const Queue& queue, const FmaConv& op) {
  if (op.picture != nullptr) return Picture::start<conv_in>(queue, op);
  if (op.shape.narrow()) return Narrow::start<conv_narrow>(queue, op);
  if (op.shape.window == Window::kDown) return Down::start<conv_down>(queue, op);
  if (op.shape.window == Window::kPoint) return Point::start<conv_1x1>(queue, op);
  Same::start<conv_3x3>(queue, op);
}

}  // namespace tf::idol::cuda
