#include "plugins/idol/ops/conv/cuda_split.cuh"
#include "sdk/cuda/hopper.cuh"

namespace tf::idol::cuda {
namespace {

using sdk::cuda::shared_address;
using sdk::cuda::wait_for_copies;

constexpr uint32_t kWarpRows = SplitConv::kLeastPatchRows;

// One step of a warp's kGroups groups of 16 outputs. A row of the halo is read once for all the rows that it feeds.
template <typename Tile, uint32_t kGroups>
__device__ void multiply(const typename Tile::Stage& stage, uint32_t first_row, uint32_t first_output,
                         float (&sums)[kGroups][4 * kWarpRows]) {
  constexpr uint32_t kSide = Tile::kSide;
  constexpr uint32_t kStride = Tile::kStride;
  const uint32_t lane = threadIdx.x % 32;
  static_assert(Tile::slot(kWarpRows * kStride, 0) % 8 == 0, "the swizzle repeats every 8 slots");
  const uint4* halo = stage.halo + 2 * Tile::slot(first_row * kStride, 0);
#pragma unroll
  for (uint32_t dx = 0; dx < kSide; ++dx) {
    uint4 weights[kSide][kGroups];
#pragma unroll
    for (uint32_t i = 0; i < kSide * kGroups; ++i) {
      const uint4* row =
          &stage.weights[i / kGroups * kSide + dx][lane / 16][first_output + i % kGroups * 16 + lane % 16];
      uint4& to = weights[i / kGroups][i % kGroups];
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(to.x), "=r"(to.y), "=r"(to.z), "=r"(to.w)
                   : "r"(shared_address(row)));
    }
#pragma unroll
    for (uint32_t row = 0; row < (kWarpRows - 1) * kStride + kSide; ++row) {
      const uint32_t slot = Tile::slot(row, dx);
      const uint4* run = halo + 2 * (slot - slot % 8) + Tile::halo_run(slot % 8 + lane % 8, lane / 8 % 2);
      uint2 pixels;
      asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];"
                   : "=r"(pixels.x), "=r"(pixels.y)
                   : "r"(shared_address(run)));
#pragma unroll
      for (uint32_t i = 0; i < kSide * kGroups; ++i) {
        const uint32_t dy = i / kGroups;
        if (row < dy || (row - dy) % kStride != 0 || (row - dy) / kStride >= kWarpRows) continue;
        const uint4& w = weights[dy][i % kGroups];
        float* sum = sums[i % kGroups] + (row - dy) / kStride * 4;
        float four[] = {sum[0], sum[1], sum[2], sum[3]};
        sdk::cuda::mma(four, w.x, w.y, w.z, w.w, pixels.x, pixels.y);
        sum[0] = four[0], sum[1] = four[1], sum[2] = four[2], sum[3] = four[3];
      }
    }
  }
}

template <typename Tile>
__global__ void __launch_bounds__(kSplitThreads, 2) split_conv(const __grid_constant__ SplitConv op) {
  constexpr uint32_t kGroups = Tile::kRows / kWarpRows;
  const Tile tile(op);
  const uint32_t row = threadIdx.x / 32 % kGroups * kWarpRows;
  const uint32_t output = threadIdx.x / 32 / kGroups * kGroups * 16;
  float sums[kGroups][4 * kWarpRows] = {};
  wait_for_inputs();
  for (uint32_t step = 0; step + 1 < Tile::kStages; ++step) tile.fetch(step);
#pragma unroll 1
  for (uint32_t step = 0; step < tile.steps; ++step) {
    wait_for_copies<Tile::kStages - 2>();
    __syncthreads();
    tile.fetch(step + Tile::kStages - 1);
    multiply<Tile>(Tile::stage(step), row, output, sums);
  }
#pragma unroll
  for (uint32_t group = 0; group < kGroups; ++group) {
    finish_patch<kWarpRows>(op, tile.top + row, output + 16 * group, sums[group]);
  }
}

// A wgmma operand. Both distances count runs: to the next 8 terms, and to the next 8 rows.
[[maybe_unused]] __device__ uint64_t describe(const uint4* first, uint32_t next_terms, uint32_t next_rows) {
  return uint64_t{next_rows} << 32 | (next_terms << 16 | (shared_address(first) & 0x3FFFF) / 16);
}

[[maybe_unused]] constexpr uint64_t kSwizzle32 = uint64_t{3} << 62;

// Two blocks share an SM, so that one multiplies while the other starts or stores.
template <typename Tile>
__global__ void __launch_bounds__(kSplitThreads, 2) hopper_split_conv(const __grid_constant__ SplitConv op) {
#if TF_HOPPER_CODE
  const Tile tile(op);
  float sums[4 * Tile::kRows];
#pragma unroll
  for (uint32_t i = 0; i < 4 * Tile::kRows; ++i) sums[i] = 0;  // `= {}` would leave them in memory
  wait_for_inputs();
  constexpr uint32_t kAhead = Tile::kStages - 2;  // two stages are being multiplied
  for (uint32_t step = 0; step < kAhead; ++step) tile.fetch(step);
  sdk::cuda::pin(sums);
  uint32_t step = 0;
#pragma unroll 1
  do {
    wait_for_copies<kAhead - 1>();
    sdk::cuda::publish_shared_stores();
    sdk::cuda::wgmma_wait<1>();
    __syncthreads();
    tile.fetch(step + kAhead);
    const typename Tile::Stage& stage = Tile::stage(step);
    const uint64_t weights = describe(stage.weights[0][0], kBlockOutputs, 8);
    const uint64_t halo = describe(stage.halo, 1, 2 * Tile::slot(Tile::kStride, 0)) | kSwizzle32;
    sdk::cuda::wgmma_begin();
#pragma unroll
    for (uint32_t tap = 0; tap < Tile::kSide * Tile::kSide; ++tap) {
      sdk::cuda::wgmma(sums, weights + tap * 2 * kBlockOutputs,
                       halo + 2 * Tile::slot(tap / Tile::kSide, tap % Tile::kSide));
    }
    sdk::cuda::wgmma_commit();
  } while (++step < tile.steps);
  sdk::cuda::wgmma_wait<0>();
  sdk::cuda::pin(sums);
  finish_patch<Tile::kRows>(op, tile.top, threadIdx.x / 32 * 16, sums);
#endif
}

template <uint32_t kSide, uint32_t kStride, uint32_t kPortableStages, uint32_t kHopperStages>
void start(const Queue& queue, const SplitConv& op) {
  using Portable = SplitTile<kSide, kStride, kPortableStages>;
  using Hopper = SplitTile<kSide, kStride, kHopperStages>;
  if (op.hopper) return Hopper::template start<hopper_split_conv<Hopper>>(queue, op);
  Portable::template start<split_conv<Portable>>(queue, op);
}

}  // namespace

void run(const Queue& queue, const SplitConv& op) {
  if (op.shape.window == Window::kDown) return start<3, 2, 2, 3>(queue, op);
  if (op.shape.window == Window::kPoint) return start<1, 1, 4, 8>(queue, op);
  start<3, 1, 3, 3>(queue, op);
}

}  // namespace tf::idol::cuda
