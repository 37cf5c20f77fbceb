// What the tensor-core convolutions share. A block of four warps makes 64 channels (a GEMM's rows) of a tile 8
// pixels wide (its columns). A step stages 16 input channels of one term, with the halo, and each tap is that stage
// read from another start.
//
// Tensor cores truncate, by an amount that follows the sum so far. So all the low terms come first, while it is small.
#pragma once

#include "plugins/idol/ops/conv/cuda.h"
#include "plugins/idol/ops/kernel.cuh"

namespace tf::idol::cuda {

inline constexpr uint32_t kSplitThreads = 128;

// Shared memory is counted in runs of 8 bf16 values; 8 runs are one matrix to ldmatrix and to wgmma.
template <uint32_t kSideOf, uint32_t kStrideOf, uint32_t kStagesOf>
class SplitTile {
 public:
  static constexpr uint32_t kSide = kSideOf;
  static constexpr uint32_t kStride = kStrideOf;
  static constexpr uint32_t kStages = kStagesOf;
  static constexpr uint32_t kColumns = SplitConv::kPatchColumns;
  static constexpr uint32_t kRows = kBandRows / kStride;
  static constexpr uint32_t kPitch = (kColumns - 1) * kStride + kSide;
  static constexpr uint32_t kSlots = ((kRows - 1) * kStride + kSide) * kPitch;

  struct alignas(256) Stage {
    uint4 weights[kSide * kSide][2][kBlockOutputs];
    uint4 halo[2 * kSlots];
  };

  // At stride 2 a row's even columns come first, so that a tap's 8 pixels are adjacent.
  __device__ static constexpr uint32_t slot(uint32_t row, uint32_t column) {
    return row * kPitch + column / kStride + column % kStride * (kColumns + 1);
  }

  // A pixel's two runs stay together, or each would be copied on its own. Every other four pixels they change places,
  // which is wgmma's 32-byte swizzle and spreads a matrix over the banks.
  __device__ static uint32_t halo_run(uint32_t slot, uint32_t half) { return 2 * slot + (half ^ slot / 4 % 2); }

  __device__ explicit SplitTile(const SplitConv& op)
      : top(op.band.first + blockIdx.z * kRows), steps(2 * op.shape.inputs / kSplitChannels), op_(op) {
#pragma unroll
    for (uint32_t i = 0; i < kFetches; ++i) {
      const uint32_t at = i * kSplitThreads / 2 + threadIdx.x / 2;
      const uint32_t place = at % kPitch;
      const uint32_t column = kStride == 1 ? place : place <= kColumns ? 2 * place : 2 * (place - kColumns) - 1;
      sources_[i] = op.shape.source(top * kStride + at / kPitch, blockIdx.y * kColumns * kStride + column);
    }
  }

  __device__ static Stage& stage(uint32_t step) {
    extern __shared__ __align__(256) uint4 split_memory[];
    return reinterpret_cast<Stage*>(split_memory)[step % kStages];
  }

  // Commits one group of copies, which past the last step is empty.
  __device__ void fetch(uint32_t step) const {
    if (step < steps) {
      constexpr uint32_t kRuns = kSide * kSide * 2 * kBlockOutputs;
      const uint32_t channels = step < steps / 2 ? step : step - steps / 2;
      const auto* weights = reinterpret_cast<const uint4*>(op_.weights) + (blockIdx.x * steps / 2 + channels) * kRuns;
      Stage& to = stage(step);
#pragma unroll
      for (uint32_t first = 0; first < kRuns; first += kSplitThreads) {
        sdk::cuda::copy_async(&to.weights[0][0][0] + first + threadIdx.x, weights + first + threadIdx.x);
      }
      const size_t pixels = size_t{op_.shape.height} * op_.shape.width;
      const uint32_t half = halo_run(threadIdx.x / 2, threadIdx.x % 2) % 2;
      const auto* in = reinterpret_cast<const uint4*>(op_.in) + 2 * step * pixels + half;
#pragma unroll
      for (uint32_t i = 0; i < kFetches; ++i) {
        const uint32_t at = i * kSplitThreads / 2 + threadIdx.x / 2;
        if ((i + 1) * kSplitThreads / 2 > kSlots && at >= kSlots) break;
        sdk::cuda::copy_async(to.halo + i * kSplitThreads + threadIdx.x, in + 2 * max(sources_[i], 0),
                              sources_[i] >= 0);
      }
    }
    sdk::cuda::commit_copies();
  }

  template <auto kKernel>
  static void start(const Queue& queue, const SplitConv& op) {
    const dim3 grid(divide_up(op.shape.outputs, kBlockOutputs), op.patches_across(), divide_up(op.band.rows, kRows));
    launch<kKernel, kSplitThreads, kStages * sizeof(Stage)>(queue, grid, op);
  }

  const uint32_t top;
  const uint32_t steps;

 private:
  static constexpr uint32_t kFetches = divide_up(2 * kSlots, kSplitThreads);

  const SplitConv& op_;
  int32_t sources_[kFetches];
};

// Over the four threads that share a channel.
__device__ inline float2 sum_across_pixels(float2 value) {
#pragma unroll
  for (int distance = 1; distance < 4; distance *= 2) {
    value.x += __shfl_xor_sync(sdk::cuda::kWholeWarp, value.x, distance);
    value.y += __shfl_xor_sync(sdk::cuda::kWholeWarp, value.y, distance);
  }
  return value;
}

// Stores and summarises a warp's 16 channels of one patch. `sums` is mma.m16n8k16's fragment for each row: a thread has
// two adjacent channels of two adjacent pixels.
template <uint32_t kRows>
__device__ __forceinline__ void finish_patch(const SplitConv& op, uint32_t top, uint32_t first_output,
                                             const float (&sums)[4 * kRows]) {
  if (top >= op.shape.out_height()) return;
  const uint32_t outputs = op.shape.outputs;
  const uint32_t left = blockIdx.y * SplitConv::kPatchColumns;
  const uint32_t rows = min(kRows, op.shape.out_height() - top);
  const uint32_t columns = min(SplitConv::kPatchColumns, op.shape.out_width() - left);
  const uint32_t column = threadIdx.x % 4 * 2;
  const uint32_t output = blockIdx.x * kBlockOutputs + first_output + threadIdx.x % 32 / 4 * 2;
  const bool real = output < outputs;
  const uint32_t rows_of[] = {real && column < columns ? rows : 0, real && column + 1 < columns ? rows : 0};
  const size_t start = (size_t{top} * op.shape.out_width() + left + column) * outputs + output;
  const uint32_t line = op.shape.out_width() * outputs / 2;
  const auto present = [&](uint32_t pixel) { return pixel / 2 < rows_of[pixel % 2]; };
  const auto offset = [&](uint32_t pixel) { return pixel / 2 * line + pixel % 2 * (outputs / 2); };

  const float2 bias = real ? *reinterpret_cast<const float2*>(op.out.bias + output) : float2{};
  float2 values[2 * kRows];
#pragma unroll
  for (uint32_t i = 0; i < 2 * kRows; ++i) values[i] = {sums[2 * i - i % 2] + bias.x, sums[2 * i - i % 2 + 2] + bias.y};
  if (op.out.residual != nullptr) {
    const auto* residual = reinterpret_cast<const float2*>(op.out.residual + start);
#pragma unroll
    for (uint32_t i = 0; i < 2 * kRows; ++i) {
      const float2 rest = present(i) ? residual[offset(i)] : float2{};
      values[i].x += rest.x, values[i].y += rest.y;
    }
  }
  auto* out = reinterpret_cast<float2*>(op.out.values + start);
  float2 sum{};
#pragma unroll
  for (uint32_t i = 0; i < 2 * kRows; ++i) {
    if (present(i)) out[offset(i)] = values[i], sum.x += values[i].x, sum.y += values[i].y;
  }
  if (op.summaries == nullptr) return;

  sum = sum_across_pixels(sum);
  const auto count = static_cast<float>(rows * columns);
  const float2 mean{sum.x / count, sum.y / count};
  float2 squares{};
#pragma unroll
  for (uint32_t i = 0; i < 2 * kRows; ++i) {
    const float2 deviation{values[i].x - mean.x, values[i].y - mean.y};
    if (present(i)) squares.x += deviation.x * deviation.x, squares.y += deviation.y * deviation.y;
  }
  squares = sum_across_pixels(squares);
  if (!real || column != 0) return;
  Summary* summary = op.summaries + size_t{output} * op.patches() + top / kRows * gridDim.y + blockIdx.y;
  summary[0] = {count, sum.x, squares.x, 0};
  summary[op.patches()] = {count, sum.y, squares.y, 0};
}

}  // namespace tf::idol::cuda
