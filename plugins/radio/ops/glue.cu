#include "plugins/radio/ops/glue.h"

#include "plugins/radio/ops/eight.cuh"
#include "sdk/cuda/exp2.cuh"

namespace tf::radio::cuda {
namespace {

constexpr uint32_t kThreads = 256;
constexpr uint32_t kPointwiseLoads = 4;  // in flight for each thread

// The normal distribution's share below x, in half of erff's instructions. The polynomial is a minimax fit of the
// tail's logarithm, which leaves the tail within 2^-24 at every bf16 value, and falls to -Inf.
__device__ inline float normal_below(float x) {
  constexpr float kTerms[] = {2.13696785e-05F, -0.000107358901F, -0.000308000657F, 0.00725833606F,
                              -0.0526094176F,  -0.459178537F,    -1.15110767F,     -1};
  float exponent = -1.23934626e-06F;
#pragma unroll
  for (const float term : kTerms) exponent = fmaf(exponent, fabsf(x), term);
  const float tail = fast_exp2(exponent);
  return x < 0 ? tail : 1 - tail;
}

template <Activation kActivation>
__device__ inline float activate(float x) {
  if constexpr (kActivation == Activation::kTanhGelu) {
    return 0.5F * x * (1 + tanhf(0.7978845608028654F * fmaf(0.044715F * x * x, x, x)));
  } else if constexpr (kActivation == Activation::kErfGelu) {
    return __fmul_rn(x, normal_below(x));
  } else if constexpr (kActivation == Activation::kRelu2) {
    return x < 0 ? 0 : x * x;
  } else {
    return x;
  }
}

__host__ __device__ inline uint32_t eights(const Finish& op) { return op.rows * (op.width / 8); }

template <Activation kActivation>
__device__ inline void finish(const Finish& op, uint32_t index, const Eight& x) {
  const Eight activated = Eight::from([&](int i) { return activate<kActivation>(x[i]); });
  if (op.residual == nullptr) return activated.store(op.out, index);
  const Eight branch = activated.rounded();
  const Eight residual = Eight::load(op.residual, index);
  Eight::from([&](int i) { return branch[i] + residual[i]; }).store(op.out, index);
}

// From the end, where the GEMM ahead has left its outputs in the cache.
template <Activation kActivation>
__global__ void __launch_bounds__(kThreads) pointwise(Pointwise op) {
  const uint32_t first = (gridDim.x - 1 - blockIdx.x) * kThreads * kPointwiseLoads + threadIdx.x;
  const uint32_t end = eights(op.finish);
  release_next_kernel();
  wait_for_inputs();
  uint4 x[kPointwiseLoads];
#pragma unroll
  for (uint32_t i = 0; i < kPointwiseLoads; ++i) {
    if (first + i * kThreads < end) x[i] = reinterpret_cast<const uint4*>(op.x)[first + i * kThreads];
  }
#pragma unroll
  for (uint32_t i = 0; i < kPointwiseLoads; ++i) {
    if (first + i * kThreads < end) finish<kActivation>(op.finish, first + i * kThreads, Eight::of(x[i]));
  }
}

template <Activation kActivation>
__global__ void __launch_bounds__(kThreads) glue(Glue op) {
  const uint32_t index = blockIdx.x * kThreads + threadIdx.x;
  release_next_kernel();
  wait_for_inputs();
  if (index >= eights(op.finish)) return;
  const float4 low = load4(op.sums + size_t{8} * index);
  const float4 high = load4(op.sums + size_t{8} * index + 4);
  const Eight sums{{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  const Eight bias = Eight::load(op.bias, index % (op.finish.width / 8));
  finish<kActivation>(op.finish, index, Eight::from([&](int i) { return sums[i] + bias[i]; }).rounded());
}

// Calls use.operator()<activation>().
template <typename Use>
void with_constant(Activation activation, Use use) {
  switch (activation) {
    case Activation::kNone:
      return use.template operator()<Activation::kNone>();
    case Activation::kTanhGelu:
      return use.template operator()<Activation::kTanhGelu>();
    case Activation::kErfGelu:
      return use.template operator()<Activation::kErfGelu>();
    case Activation::kRelu2:
      return use.template operator()<Activation::kRelu2>();
  }
}

}  // namespace

void run(const Queue& queue, const Pointwise& op) {
  with_constant(op.finish.activation, [&]<Activation kActivation> {
    launch<pointwise<kActivation>, kThreads>(queue, divide_up(eights(op.finish), kThreads * kPointwiseLoads), op);
  });
}

void run(const Queue& queue, const Glue& op) {
  with_constant(op.finish.activation, [&]<Activation kActivation> {
    launch<glue<kActivation>, kThreads>(queue, divide_up(eights(op.finish), kThreads), op);
  });
}

}  // namespace tf::radio::cuda
