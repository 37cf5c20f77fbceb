#pragma once

#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/mamba/conv.h"

namespace tf::sdk::cuda {

// The inputs are oldest first. Every kernel sums them here, so all give the same bits.
__device__ inline float conv_sum(float4 taps, float bias, float first, float second, float third, float last) {
  return fmaf(taps.w, last, fmaf(taps.z, third, fmaf(taps.y, second, fmaf(taps.x, first, bias))));
}

// One column's weights. It is a channel, or past those a head's step size.
class ConvFilter {
 public:
  __device__ ConvFilter(const MambaConv& op, uint32_t column)
      : is_channel_(column < op.channels),
        taps_(is_channel_ ? load4(op.taps + column * kConvTaps) : make_float4(0, 0, 0, 1)),
        bias_(op.bias[column]),
        decay_rate_(is_channel_ ? 0 : op.decay_rate[column - op.channels]) {}

  // `raw` is the last kConvTaps inputs, oldest first.
  __device__ void write(const float* raw, float* output) const {
    const float sum = conv_sum(taps_, bias_, raw[0], raw[1], raw[2], raw[3]);
    if (is_channel_) {
      *output = silu(sum);
    } else {
      const float size = sum > 20 ? sum : log1pf(expf(sum));
      *reinterpret_cast<float4*>(output) = make_float4(size, expf(decay_rate_ * size), 0, 0);
    }
  }

 private:
  const bool is_channel_;
  const float4 taps_;
  const float bias_;
  const float decay_rate_;
};

// One thread's column of one run, in a kernel that also scans. It may be made before the inputs exist.
class ConvColumn {
 public:
  static constexpr int kStrip = 8;  // steps that are loaded at once

  __device__ ConvColumn(const MambaConv& op, const BatchRun& run, uint32_t column)
      : position_(run.position),
        start_(position_ - run.replay_rows),
        end_(position_ + run.rows),
        filter_(op, column),
        ring_(op.ring.at(run.lane, 0) + column),
        projected_(op.projected.row(run.first_row) + op.first_column + column),
        ring_length_(op.ring.length),
        ring_origin_(max(start_ - kHistory, 0) / ring_length_ * ring_length_),
        ring_stride_(op.ring.stride),
        projected_stride_(op.projected.stride) {}

  __device__ void prefetch_history() const {
    for (int at = max(start_ - kHistory, 0); at < position_; ++at) prefetch_l2(&saved(at));
  }

  // Writes a strip's steps from `first_step` on, `stride` apart. With `saves`, the new rows' inputs go to the ring.
  __device__ void write_strip(int first_step, float* output, size_t stride, bool saves) const {
    const int first = start_ + first_step;
    float raw[kHistory + kStrip];
#pragma unroll
    for (int i = 0; i < kHistory + kStrip; ++i) {
      const int at = first - kHistory + i;
      raw[i] = at < 0 || at >= end_ ? 0 : *(at < position_ ? &saved(at) : &fresh(at));
    }
#pragma unroll
    for (int i = 0; i < kStrip; ++i) {
      if (first + i >= end_) break;
      if (saves && first + i >= position_) saved(first + i) = raw[kHistory + i];
      filter_.write(raw + i, output + i * stride);
    }
  }

 private:
  static constexpr int kHistory = kConvTaps - 1;

  // The history, the replayed rows and a window are at most twice the ring, so they need no modulo.
  __device__ float& saved(int at) const {
    const uint32_t row = at - ring_origin_;
    return ring_[min(min(row, row - ring_length_), row - 2 * ring_length_) * ring_stride_];
  }
  __device__ const float& fresh(int at) const { return projected_[size_t(at - position_) * projected_stride_]; }

  const int position_;
  const int start_;
  const int end_;
  const ConvFilter filter_;
  float* const ring_;
  const float* const projected_;
  const uint32_t ring_length_;
  const uint32_t ring_origin_;  // the last position in the ring's first row that is not after the oldest one read
  const uint32_t ring_stride_;
  const uint32_t projected_stride_;
};

}  // namespace tf::sdk::cuda
