#include "plugins/idol/ops/group_norm.h"
#include "plugins/idol/ops/kernel.cuh"

namespace tf::idol::cuda {
namespace {

using sdk::cuda::block_reduce;

constexpr uint32_t kBlockChannels = 32;
constexpr uint32_t kThreads = kBlockChannels / 4 * kChunkLanes;
constexpr uint32_t kThreadPixels = kChunkPixels / kChunkLanes;

uint32_t blocks_for(const Grouped& x) { return divide_up(x.channels, kBlockChannels) * x.chunks(); }

// A block takes 32 channels of one chunk, and a thread 4 of them in every 32nd pixel.
struct Share {
  __device__ explicit Share(const Grouped& x) {
    const uint32_t across = divide_up(x.channels, kBlockChannels);
    chunk = blockIdx.x / across;
    first_channel = blockIdx.x % across * kBlockChannels;
    channel = first_channel + threadIdx.x % (kBlockChannels / 4) * 4;
    lane = threadIdx.x / (kBlockChannels / 4);
    wait_for_inputs();
#pragma unroll
    for (uint32_t i = 0; i < kThreadPixels; ++i) {
      const float4 four = has(x, i) ? load4(x.values + size_t{pixel(i)} * x.channels + channel) : float4{};
      values[i][0] = four.x, values[i][1] = four.y, values[i][2] = four.z, values[i][3] = four.w;
    }
  }

  __device__ uint32_t pixel(uint32_t i) const { return chunk * kChunkPixels + i * kChunkLanes + lane; }
  __device__ bool has(const Grouped& x, uint32_t i) const { return channel < x.channels && pixel(i) < x.pixels; }

  uint32_t chunk;
  uint32_t first_channel;
  uint32_t channel;
  uint32_t lane;
  float values[kThreadPixels][4];
};

template <bool kSquares>
__device__ void sum_chunk(const ChunkSums& op) {
  __shared__ float of_lane[kChunkLanes][kBlockChannels + 1];
  const Share share(op.x);
#pragma unroll
  for (uint32_t c = 0; c < 4; ++c) {
    const float mean = kSquares && share.has(op.x, 0) ? op.means[(share.channel + c) / op.x.group_width] : 0;
    float sum = 0;
#pragma unroll
    for (uint32_t i = 0; i < kThreadPixels; ++i) {
      const float deviation = share.values[i][c] - mean;
      if (share.has(op.x, i)) sum += kSquares ? deviation * deviation : deviation;
    }
    of_lane[share.lane][share.channel - share.first_channel + c] = sum;
  }
  __syncthreads();
  const uint32_t channel = share.first_channel + threadIdx.x;
  if (threadIdx.x >= kBlockChannels || channel >= op.x.channels) return;
  float sum = 0;
  for (const auto& sums : of_lane) sum += sums[threadIdx.x];
  op.sums[size_t{channel} * op.x.chunks() + share.chunk] = sum;
}

// Over the terms of the block's group.
template <typename Term>
__device__ float sum_group(uint32_t terms, const Term& term) {
  float sum = 0;
#pragma unroll 4
  for (uint32_t i = threadIdx.x; i < terms; i += kFinishThreads) sum += term(size_t{blockIdx.x} * terms + i);
  return block_reduce(sum, Add{});
}

__device__ float scale_of(float variance, float epsilon) { return 1 / sqrtf(variance + epsilon); }

template <bool kScales>
__device__ void finish(const FinishSums& op) {
  wait_for_inputs();
  const float mean = sum_group(op.terms, [&](size_t i) { return op.sums[i]; }) / op.count;
  if (threadIdx.x == 0) op.out[blockIdx.x] = kScales ? scale_of(mean, op.epsilon) : mean;
}

// The quick SiLU is off by several ulps, which only split terms hide.
template <bool kSplit>
__device__ float activate(float value) {
  return kSplit ? sdk::cuda::silu(value) : value / (1 + expf(-value));
}

template <Apply kApply, bool kSplit>
__device__ void apply(const ApplyNorm& op) {
  Share share(op.x);
  if (!share.has(op.x, 0)) return;
  if constexpr (kApply != Apply::kCopy) {
#pragma unroll
    for (uint32_t c = 0; c < 4; ++c) {
      const uint32_t channel = share.channel + c;
      const float mean = op.means[channel / op.x.group_width];
      const float factor = op.scales[channel / op.x.group_width] * op.gain[channel];
      const float bias = op.bias[channel];
#pragma unroll
      for (auto& pixel : share.values) {
        const float normed = fmaf(pixel[c] - mean, factor, bias);
        pixel[c] = kApply == Apply::kNormSilu ? activate<kSplit>(normed) : normed;
      }
    }
  }
#pragma unroll
  for (uint32_t i = 0; i < kThreadPixels; ++i) {
    if (!share.has(op.x, i)) break;
    const float4 four{share.values[i][0], share.values[i][1], share.values[i][2], share.values[i][3]};
    if constexpr (kSplit) {
      store_terms(op.terms, share.pixel(i), share.channel, four);
    } else {
      *reinterpret_cast<float4*>(op.values + size_t{share.pixel(i)} * op.x.channels + share.channel) = four;
    }
  }
}

__global__ void __launch_bounds__(kThreads) norm_sum_values(ChunkSums op) { sum_chunk<false>(op); }
__global__ void __launch_bounds__(kThreads) norm_sum_squares(ChunkSums op) { sum_chunk<true>(op); }
__global__ void __launch_bounds__(kFinishThreads) norm_means(FinishSums op) { finish<false>(op); }
__global__ void __launch_bounds__(kFinishThreads) norm_scales(FinishSums op) { finish<true>(op); }

// The squares about the group's mean are each part's own, and those of its mean's distance.
__global__ void __launch_bounds__(kFinishThreads) norm_merge(MergeSummaries op) {
  wait_for_inputs();
  const float mean = sum_group(op.terms, [&](size_t i) { return op.summaries[i].sum; }) / op.count;
  const float squares = sum_group(op.terms, [&](size_t i) {
    const Summary part = op.summaries[i];
    const float distance = part.sum / part.count - mean;
    return fmaf(part.count * distance, distance, part.squares);
  });
  if (threadIdx.x != 0) return;
  op.means[blockIdx.x] = mean;
  op.scales[blockIdx.x] = scale_of(squares / op.count, op.epsilon);
}

template <bool kSilu>
__global__ void __launch_bounds__(kThreads) norm_apply(ApplyNorm op) {
  apply<kSilu ? Apply::kNormSilu : Apply::kNorm, false>(op);
}

template <bool kSilu>
__global__ void __launch_bounds__(kThreads) norm_split(ApplyNorm op) {
  apply<kSilu ? Apply::kNormSilu : Apply::kNorm, true>(op);
}

__global__ void __launch_bounds__(kThreads) split_values(ApplyNorm op) { apply<Apply::kCopy, true>(op); }

}  // namespace

void run(const Queue& queue, const ChunkSums& op) {
  if (op.means == nullptr) return launch<norm_sum_values, kThreads>(queue, blocks_for(op.x), op);
  launch<norm_sum_squares, kThreads>(queue, blocks_for(op.x), op);
}

void run(const Queue& queue, const FinishSums& op) {
  if (op.epsilon == 0) return launch<norm_means, kFinishThreads>(queue, op.groups, op);
  launch<norm_scales, kFinishThreads>(queue, op.groups, op);
}

void run(const Queue& queue, const MergeSummaries& op) { launch<norm_merge, kFinishThreads>(queue, op.groups, op); }

void run(const Queue& queue, const ApplyNorm& op) {
  const uint32_t blocks = blocks_for(op.x);
  const bool with_silu = op.apply == Apply::kNormSilu;
  if (op.apply == Apply::kCopy) return launch<split_values, kThreads>(queue, blocks, op);
  if (op.values == nullptr && with_silu) return launch<norm_split<true>, kThreads>(queue, blocks, op);
  if (op.values == nullptr) return launch<norm_split<false>, kThreads>(queue, blocks, op);
  if (with_silu) return launch<norm_apply<true>, kThreads>(queue, blocks, op);
  launch<norm_apply<false>, kThreads>(queue, blocks, op);
}

}  // namespace tf::idol::cuda
