// A thread takes four channels, or past those one head's step size.
#include "sdk/ops/causal_conv.cuh"
#include "sdk/ops/mamba/column.cuh"

namespace tf::sdk::cuda {
namespace {

static_assert(kConvTaps == kConvHistory + 1);

__device__ inline ConvSource source_of(const MambaConv& op, uint32_t column) {
  return {Column(op.projected, op.first_column + column), op.ring, column};
}

template <Role kRole>
__device__ inline void write_channels(const MambaConv& op, const Pass& pass, uint32_t channel) {
  float4 taps[4];
#pragma unroll
  for (uint32_t i = 0; i < 4; ++i) taps[i] = load4(op.taps + (channel + i) * kConvTaps);
  const float4 bias = load4(op.bias + channel);
  const Column output(op.steps, channel);
  convolve_steps<kRole, float4>(pass, source_of(op, channel), [&](uint32_t step, const float4* raw) {
    *reinterpret_cast<float4*>(output[step]) =
        make_float4(silu(conv_sum(taps[0], bias.x, raw[0].x, raw[1].x, raw[2].x, raw[3].x)),
                    silu(conv_sum(taps[1], bias.y, raw[0].y, raw[1].y, raw[2].y, raw[3].y)),
                    silu(conv_sum(taps[2], bias.z, raw[0].z, raw[1].z, raw[2].z, raw[3].z)),
                    silu(conv_sum(taps[3], bias.w, raw[0].w, raw[1].w, raw[2].w, raw[3].w)));
  });
}

template <Role kRole>
__device__ inline void write_step_sizes(const MambaConv& op, const Pass& pass, uint32_t head) {
  const uint32_t column = op.channels + head;
  __builtin_assume(column >= op.channels);
  const ConvFilter filter(op, column);
  const Column output(op.steps, op.channels + 4 * head);
  convolve_steps<kRole, float>(pass, source_of(op, column),
                               [&](uint32_t step, const float* raw) { filter.write(raw, output[step]); });
}

template <Role kRole>
__global__ void __launch_bounds__(kConvThreads, kConvLeastBlocks<kRole>) mamba_conv_steps(MambaConv op, Pass pass) {
  release_next_kernel();
  const uint32_t thread = blockIdx.x * kConvThreads + threadIdx.x;
  const uint32_t quads = op.channels / 4;
  if (thread < quads) return write_channels<kRole>(op, pass, 4 * thread);
  if (thread - quads < op.heads) write_step_sizes<kRole>(op, pass, thread - quads);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const MambaConv& op) {
  const dim3 grid = conv_grid(pass, op.channels / 4 + op.heads);
  if (pass.role == Role::kPrefill) return launch<mamba_conv_steps<Role::kPrefill>, kConvThreads>(queue, grid, op, pass);
  launch<mamba_conv_steps<Role::kDecode>, kConvThreads>(queue, grid, op, pass);
}

}  // namespace tf::sdk::cuda
