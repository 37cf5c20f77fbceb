// A warp takes one head's query, key or value, or past those 32 of the rates.
#include "sdk/ops/causal_conv.cuh"
#include "sdk/ops/delta_net/conv.h"
#include "sdk/ops/delta_net/quads.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr int kTaps = DeltaConv::kCudaTaps;
static_assert(kTaps == kConvHistory + 1);

template <Role kRole>
__device__ inline void write_vectors(const DeltaConv& op, const Pass& pass, uint32_t channel) {
  float4 taps[kTaps];
#pragma unroll
  for (int i = 0; i < kTaps; ++i) taps[i] = load4(op.taps + i * op.heads.channels() + channel);
  const bool is_value = channel >= 2 * op.heads.key_width();
  constexpr float kQueryLength = 0.08838834764831845F;
  static_assert(kDeltaDim == 128, "kQueryLength is 1 / sqrt(kDeltaDim)");
  const float length = channel < op.heads.key_width() ? kQueryLength : 1;
  const Column output(op.place(0, channel), op.place(1, channel) - op.place(0, channel));
  const ConvSource source(Column(op.projected, channel), op.ring, channel);

  convolve_steps<kRole, float4>(pass, source, [&](uint32_t step, const float4* raw) {
    float4 x{};
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      x = make_float4(fmaf(taps[tap].x, raw[tap].x, x.x), fmaf(taps[tap].y, raw[tap].y, x.y),
                      fmaf(taps[tap].z, raw[tap].z, x.z), fmaf(taps[tap].w, raw[tap].w, x.w));
    }
    x = make_float4(silu(x.x), silu(x.y), silu(x.z), silu(x.w));
    if (!is_value) x = times(x, length * rsqrtf(warp_reduce(dot(x, x, 0), Add{}) + DeltaConv::kEpsilon));
    *reinterpret_cast<float4*>(output[step]) = x;
  });
}

template <Role kRole>
__device__ inline void write_rates(const DeltaConv& op, const Pass& pass, uint32_t index) {
  const bool is_decay = index < op.heads.value_heads;
  const uint32_t head = is_decay ? index : index - op.heads.value_heads;
  const float bias = op.decay_bias[head];
  const float rate = op.decay_rate[head];
  const ConvSource source(is_decay ? Column(op.a, head) : Column(op.b, head), op.ring, op.heads.channels() + index);
  convolve_steps<kRole, float>(pass, source, [&](uint32_t step, const float* raw) {
    const float sum = raw[kConvHistory] + bias;
    op.steps.rates.row(step)[index] =
        is_decay ? expf(rate * (sum > 20 ? sum : log1pf(expf(sum)))) : 1 / (1 + expf(-raw[kConvHistory]));
  });
}

template <Role kRole>
__global__ void __launch_bounds__(kConvThreads, kConvLeastBlocks<kRole>) delta_conv_steps(DeltaConv op, Pass pass) {
  release_next_kernel();
  const uint32_t thread = blockIdx.x * kConvThreads + threadIdx.x;
  const uint32_t quads = op.heads.channels() / 4;
  if (thread < quads) return write_vectors<kRole>(op, pass, 4 * thread);
  if (thread - quads < 2 * op.heads.value_heads) write_rates<kRole>(op, pass, thread - quads);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const DeltaConv& op) {
  const dim3 grid = conv_grid(pass, op.heads.channels() / 4 + 2 * op.heads.value_heads);
  if (pass.role == Role::kPrefill) return launch<delta_conv_steps<Role::kPrefill>, kConvThreads>(queue, grid, op, pass);
  launch<delta_conv_steps<Role::kDecode>, kConvThreads>(queue, grid, op, pass);
}

}  // namespace tf::sdk::cuda
