#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/mamba_conv/cuda.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 128;
constexpr int kHistory = kConvTaps - 1;
constexpr int kStrip = 8;  // steps that a thread loads at once

__device__ inline float softplus(float value) { return value > 20 ? value : log1pf(expf(value)); }

// A thread takes one column of one run, and every gridDim.y-th strip of its steps.
__global__ void __launch_bounds__(kThreads) mamba_conv_steps(MambaConv op, Pass pass) {
  release_next_kernel();
  const uint32_t column = blockIdx.x * kThreads + threadIdx.x;
  if (blockIdx.z >= pass.batch->run_count || column >= op.channels + op.heads) return;
  const BatchRun& run = pass.batch->runs[blockIdx.z];
  const int position = run.position;
  const int end = position + run.rows;
  const int start = position - run.replay_rows;
  const bool is_channel = column < op.channels;
  const float4 taps = is_channel ? load4(op.taps + column * kConvTaps) : make_float4(0, 0, 0, 1);
  const float bias = op.bias[column];
  const float decay_rate = is_channel ? 0 : op.decay_rate[column - op.channels];
  float* ring = op.ring.row(run.lane * kRingRows) + column;
  const auto saved = [&](int at) -> float& { return ring[static_cast<uint32_t>(at) % kRingRows * op.ring.stride()]; };
  const float* projected = op.projected.row(run.first_row) + op.first_column + column;
  const auto fresh = [&](int at) -> const float& { return projected[size_t(at - position) * op.projected.stride()]; };
  float* steps = op.steps.row(run.first_step) + (is_channel ? column : op.channels + 4 * (column - op.channels));
  if (blockIdx.y == 0) {
    for (int at = max(start - kHistory, 0); at < position; ++at) prefetch_l2(&saved(at));
  }
  wait_for_inputs();

  for (int first = start + blockIdx.y * kStrip; first < end; first += gridDim.y * kStrip) {
    float raw[kHistory + kStrip];
#pragma unroll
    for (int i = 0; i < kHistory + kStrip; ++i) {
      const int at = first - kHistory + i;
      raw[i] = at < 0 || at >= end ? 0 : *(at < position ? &saved(at) : &fresh(at));
    }
#pragma unroll
    for (int i = 0; i < kStrip; ++i) {
      if (first + i >= end) break;
      const float sum =
          fmaf(taps.w, raw[i + 3], fmaf(taps.z, raw[i + 2], fmaf(taps.y, raw[i + 1], fmaf(taps.x, raw[i], bias))));
      if (pass.role == Role::kDecode && first + i >= position) saved(first + i) = raw[kHistory + i];
      float* output = steps + size_t(first + i - start) * op.steps.stride();
      if (is_channel) {
        *output = silu(sum);
      } else {
        const float step = softplus(sum);
        *reinterpret_cast<float4*>(output) = make_float4(step, expf(decay_rate * step), 0, 0);
      }
    }
  }

  // A piece can wrap around the ring, so its rows are saved by the only thread that reads the history.
  if (pass.role != Role::kPrompt || blockIdx.y != 0) return;
  for (int at = max(position, end - kHistory); at < end; ++at) saved(at) = fresh(at);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const MambaConv& op) {
  const uint32_t strips = pass.role == Role::kPrompt        ? divide_up(pass.rows, 2 * kStrip)
                          : pass.rows > 1 && pass.rows < 48 ? 2
                                                            : 1;
  launch<mamba_conv_steps, kThreads>(queue, dim3(divide_up(op.channels + op.heads, kThreads), strips, pass.runs), op,
                                     pass);
}

}  // namespace tf::sdk::cuda
