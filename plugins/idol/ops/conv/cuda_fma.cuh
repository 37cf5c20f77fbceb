// The fp32 convolution. A block makes 16x16 pixels of 64 channels. It stages a few input channels at a time, each as a
// plane with its halo, so that a thread reads its row of inputs once for all the taps in a row of the window.
#pragma once

#include "plugins/idol/ops/conv/cuda.h"
#include "plugins/idol/ops/kernel.cuh"

namespace tf::idol::cuda {

// A thread sums kPixels adjacent pixels of kOutputs channels, and kOutputLanes threads share those pixels.
template <uint32_t kSide, uint32_t kStride, uint32_t kPixels, uint32_t kOutputs, uint32_t kOutputLanes,
          bool kPicture = false>
struct FmaTile {
  static constexpr uint32_t kTile = 16;
  static constexpr uint32_t kTileOutputs = kOutputs * kOutputLanes;
  static constexpr uint32_t kRowLanes = kTile / kPixels;
  static constexpr uint32_t kThreads = kOutputLanes * kRowLanes * kTile;
  static constexpr uint32_t kStages = kPicture ? 1 : 3;
  static constexpr uint32_t kChannels = fma_channels(kSide);
  static constexpr uint32_t kChainSteps = kFmaChainTerms / (kChannels * kSide * kSide);
  static constexpr uint32_t kHalo = (kTile - 1) * kStride + kSide;
  // Both are padded so that a warp's rows, and its planes, fall in different banks.
  static constexpr uint32_t kPitch = divide_up(kHalo, 4) * 4 | 4;
  static constexpr uint32_t kSlots = kHalo * kPitch;
  static constexpr uint32_t kPlane = divide_up(kSlots - 8, 32) * 32 + (kSide == 1 ? 4 : 8);
  static constexpr uint32_t kWeights = kChannels * kSide * kSide * kTileOutputs;
  static_assert(kPlane >= kSlots);

  struct Stage {
    float planes[kChannels][kPlane];
    float weights[kWeights];  // [channel, tap, output]
  };
  struct Shared {
    Stage stages[kStages];
    int32_t sources[kSlots];
  };
  using Sums = float[kPixels][kOutputs];

  __device__ static void fetch(const FmaConv& op, const int32_t* sources, uint32_t step, Stage& stage) {
    const uint32_t inputs = op.shape.inputs;
    const uint32_t channel = step * kChannels + threadIdx.x % kChannels;
    const float* in = op.in + channel;
#pragma unroll
    for (uint32_t first = 0; first < kSlots; first += kThreads / kChannels) {
      const uint32_t slot = first + threadIdx.x / kChannels;
      if (first + kThreads / kChannels > kSlots && slot >= kSlots) break;
      const int32_t pixel = sources[slot];
      const bool present = pixel >= 0 && channel < inputs;
      const uint64_t offset = uint64_t{static_cast<uint32_t>(pixel)} * inputs;
      float* to = &stage.planes[threadIdx.x % kChannels][slot];
      if constexpr (kPicture) {
        *to = present ? fmaf(2, op.picture[offset + channel] / 255.0F, -1) : 0;
      } else {
        asm volatile(
            "{ .reg .pred absent; setp.eq.u32 absent, %2, 0;\n"
            "cp.async.ca.shared.global [%0], [%1], 4, absent; }" ::"r"(sdk::cuda::shared_address(to)),
            "l"(in + offset), "r"(uint32_t{present})
            : "memory");
      }
    }
    const float* weights = op.weights + (size_t{blockIdx.x} * divide_up(inputs, kChannels) + step) * kWeights;
#pragma unroll
    for (uint32_t first = 0; first < kWeights; first += 4 * kThreads) {
      const uint32_t i = first + 4 * threadIdx.x;
      if (first + 4 * kThreads <= kWeights || i < kWeights) sdk::cuda::copy_async(stage.weights + i, weights + i);
    }
  }

  template <uint32_t kCount>
  __device__ static void load(const float* from, uint32_t step, float (&to)[kCount]) {
#pragma unroll
    for (uint32_t i = 0; i < kCount; i += 4) {
      const float4 four = load4(from + i / 4 * step);
      to[i] = four.x, to[i + 1] = four.y, to[i + 2] = four.z, to[i + 3] = four.w;
    }
  }

  // One row of one channel's window.
  __device__ static void multiply(const float* row, const float* taps, Sums& sums) {
    float in[divide_up((kPixels - 1) * kStride + kSide, 4) * 4];
    load(row, 4, in);
#pragma unroll
    for (uint32_t dx = 0; dx < kSide; ++dx) {
      float weights[kOutputs];
      load(taps + dx * kTileOutputs, 4 * kOutputLanes, weights);
#pragma unroll
      for (uint32_t i = 0; i < kPixels * kOutputs; ++i) {
        const uint32_t p = i / kOutputs;
        const uint32_t o = i % kOutputs;
        sums[p][o] = fmaf(in[p * kStride + dx], weights[o], sums[p][o]);
      }
    }
  }

  // `first` is the place of the thread's first pixel, of which `pixels` are in the picture. The first chain brings the
  // bias and the residual, and each of the `later` ones is added to what is there.
  __device__ static void store_narrow(const FmaConv& op, size_t first, uint32_t pixels, uint32_t output, bool later,
                                      Sums& sums) {
#pragma unroll
    for (uint32_t i = 0; i < kPixels * kOutputs; ++i) {
      const uint32_t p = i / kOutputs;
      const uint32_t o = i % kOutputs;
      if (p >= pixels || output + o >= op.shape.outputs) continue;
      float& value = op.out.values[first + p * op.shape.outputs + output + o];
      value = sums[p][o] + (later ? value : op.out.bias[output + o]);
    }
  }

  __device__ static void store(const FmaConv& op, size_t first, uint32_t pixels, uint32_t output, bool later,
                               Sums& sums) {
    const uint32_t outputs = op.shape.outputs;
    const float* addend = later ? op.out.values : op.out.residual;
#pragma unroll
    for (uint32_t o = 0; o < kOutputs; o += 4, output += 4 * kOutputLanes) {
      if (output >= outputs) break;
      const float4 bias = later ? float4{} : load4(op.out.bias + output);
      // All loads come before the first store, which might alias them.
      float4 rest[kPixels] = {};
#pragma unroll
      for (uint32_t p = 0; p < kPixels; ++p) {
        if (addend != nullptr && p < pixels) rest[p] = load4(addend + first + output + p * outputs);
      }
#pragma unroll
      for (uint32_t p = 0; p < kPixels; ++p) {
        if (p >= pixels) break;
        const float* sum = sums[p] + o;
        *reinterpret_cast<float4*>(op.out.values + first + output + p * outputs) = {
            sum[0] + bias.x + rest[p].x, sum[1] + bias.y + rest[p].y, sum[2] + bias.z + rest[p].z,
            sum[3] + bias.w + rest[p].w};
      }
    }
  }

  __device__ static void compute(const FmaConv& op) {
    extern __shared__ float4 fma_memory[];
    Shared& shared = *reinterpret_cast<Shared*>(fma_memory);
    const uint32_t top = op.band.first + blockIdx.z * kTile;
    const uint32_t left = blockIdx.y * kTile;
    for (uint32_t slot = threadIdx.x; slot < kSlots; slot += kThreads) {
      const uint32_t column = slot % kPitch;
      const int32_t pixel = op.shape.source(top * kStride + slot / kPitch, left * kStride + column);
      shared.sources[slot] = column < kHalo ? pixel : -1;
    }
    wait_for_inputs();

    const uint32_t lane = threadIdx.x % kOutputLanes;
    const uint32_t column = threadIdx.x / kOutputLanes % kRowLanes * kPixels;
    const uint32_t row = threadIdx.x / (kOutputLanes * kRowLanes);
    const uint32_t steps = kPicture ? 1 : divide_up(op.shape.inputs, kChannels);
    // Fetching runs two steps ahead.
    const auto fetch_step = [&](uint32_t step) {
      sdk::cuda::wait_for_copies<1>();
      __syncthreads();
      if (step < steps) fetch(op, shared.sources, step, shared.stages[step % kStages]);
      sdk::cuda::commit_copies();
    };
#pragma unroll 1
    for (uint32_t step = 0; step < 2; ++step) fetch_step(step);

      // No registers are left for a second set of sums, so the chains meet in the output.
#pragma unroll 1
    for (uint32_t chain = 0; chain < steps; chain += kChainSteps) {
      Sums sums = {};
#pragma unroll 1
      for (uint32_t step = chain; step < min(steps, chain + kChainSteps); ++step) {
        fetch_step(step + 2);
        const Stage& stage = shared.stages[step % kStages];
#pragma unroll 1
        for (uint32_t channel = 0; channel < (kPicture ? op.shape.inputs : kChannels); ++channel) {
#pragma unroll
          for (uint32_t dy = 0; dy < kSide; ++dy) {
            multiply(stage.planes[channel] + (row * kStride + dy) * kPitch + column * kStride,
                     stage.weights + (channel * kSide + dy) * kSide * kTileOutputs + 4 * lane, sums);
          }
        }
      }

      const uint32_t width = op.shape.out_width();
      if (top + row >= op.shape.out_height() || left + column >= width) continue;
      const size_t first = (size_t{top + row} * width + left + column) * op.shape.outputs;
      const uint32_t output = blockIdx.x * kTileOutputs + 4 * lane;
      if constexpr (kTileOutputs == kNarrowOutputs) {
        store_narrow(op, first, width - left - column, output, chain > 0, sums);
      } else {
        store(op, first, width - left - column, output, chain > 0, sums);
      }
    }
  }

  // The blocks that share a tile's input start together.
  template <auto kKernel>
  static void start(const Queue& queue, const FmaConv& op) {
    const dim3 grid(divide_up(op.shape.outputs, kTileOutputs), divide_up(op.shape.out_width(), kTile),
                    divide_up(op.band.rows, kTile));
    launch<kKernel, kThreads, sizeof(Shared)>(queue, grid, op);
  }
};

}  // namespace tf::idol::cuda
