// The GEMM of few rows. Each warp streams its own weights through a ring in shared memory, starting before its
// inputs exist. The inputs take the same ring: L1 answers in order, so a plain load would wait for every weight asked
// for before it. A tile's slices are summed by neighbouring warps, or all by one, and then added in decode_slices()'
// order. That, and how many tiles and rows a warp takes, follow the row count and change no sum.
#include <algorithm>
#include <bit>

#include "sdk/ops/linear/tile.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kLeastWarps = 4;
constexpr uint32_t kMostShared = 98 << 10;
// One segment of padding puts neighbouring rows in different banks.
constexpr uint32_t kRowBytes = kChunk * sizeof(uint16_t) + 16;

constexpr uint32_t stage_bytes(uint32_t weight_bytes, uint32_t rows) {
  return divide_up(weight_bytes + rows * kRowBytes, kLineBytes) * kLineBytes;
}

// More would need more shared memory than some cards have.
constexpr uint32_t most_warps(int row_tiles) { return row_tiles == 1 ? kMostSlices : kLeastWarps; }

struct Plan {
  uint32_t slice_bits;
  uint32_t sharing_bits;  // of the warps that share a tile: 0 or slice_bits
  uint32_t stage_bytes;   // a stage is one chunk: its tiles' weights, then its rows' inputs
};

// Through L1, where the block's other warps find it.
__device__ inline void copy_input(uint32_t to, const void* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}

template <typename Weights, int kTiles>
constexpr int kRingDepth = Weights::kLoads == 2 && kTiles == 1 ? 3 : 2;

template <typename Weights, int kTiles, int kRowTiles>
__device__ __forceinline__ void multiply_task(const GemmArgs& linear, const ExpertTask& task, const Plan& plan,
                                              const typename Weights::Table& table) {
  using Staged = StagedChunk<Weights>;
  constexpr int kDepth = kRingDepth<Weights, kTiles>;
  constexpr uint32_t kInputsAt = kTiles * sizeof(Staged);
  const uint32_t lane = threadIdx.x % 32;
  const uint32_t warp = __shfl_sync(kWholeWarp, threadIdx.x / 32, 0);
  const uint32_t sharer = warp & ((1U << plan.sharing_bits) - 1);
  const uint32_t first_tile = ((blockIdx.y * (blockDim.x / 32) + warp) >> plan.sharing_bits) * kTiles;
  const uint32_t chunks = linear.weights.chunks();
  const uint32_t begin = chunks * sharer >> plan.sharing_bits;
  const uint32_t end = chunks * (sharer + 1) >> plan.sharing_bits;
  const uint32_t ring_bytes = kDepth * plan.stage_bytes;
  std::byte* ring = dynamic_shared<std::byte>() + warp * ring_bytes;

  uint32_t input_rows[2 * kRowTiles];  // eight lanes copy each
#pragma unroll
  for (int i = 0; i < 2 * kRowTiles; ++i) input_rows[i] = input_row(linear, task, 4 * i + lane / 8);
  const float scale = linear.weights.scales[task.expert];
  const std::byte* weights = tile_start<Weights>(linear.weights, task.expert, first_tile);
  const uint32_t tile_bytes = chunks * Weights::kBytes;
  ShareCursor<Weights> cursors[kTiles];
#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile) cursors[tile] = {weights + tile * tile_bytes, begin, lane};
  const auto fetch_weights = [&](uint32_t chunk, std::byte* stage) {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      reinterpret_cast<Staged*>(stage)[tile].fetch(cursors[tile], lane);
      cursors[tile].step(chunk);
    }
  };
#pragma unroll
  for (int i = 0; i < kDepth; ++i) {
    if (begin + i < end) fetch_weights(begin + i, ring + i * plan.stage_bytes);
  }

  const uint16_t* inputs[2 * kRowTiles];
#pragma unroll
  for (int i = 0; i < 2 * kRowTiles; ++i) inputs[i] = linear.input.row(input_rows[i]) + (begin * kChunk + lane % 8 * 8);
  const uint32_t copied_to = kInputsAt + lane / 8 * kRowBytes + lane % 8 * 16;
  const auto fetch_inputs = [&](std::byte* stage) {
#pragma unroll
    for (int i = 0; i < 2 * kRowTiles; ++i) {
      if (4 * i + lane / 8 < task.count) {
        copy_input(shared_address(stage) + copied_to + 4 * i * kRowBytes, inputs[i]);
        copy_input(shared_address(stage) + copied_to + 4 * i * kRowBytes + 128, inputs[i] + 64);
      }
      inputs[i] += kChunk;
    }
  };
  if (linear.overlap != Overlap::kFollower) wait_for_inputs();
  if (linear.overlap == Overlap::kLeader) release_next_kernel();
#pragma unroll
  for (int i = 0; i < kDepth; ++i) {
    if (begin + i < end) fetch_inputs(ring + i * plan.stage_bytes);
    commit_copies();
  }

  uint32_t input_at[kRowTiles];
#pragma unroll
  for (int i = 0; i < kRowTiles; ++i) {
    input_at[i] = kInputsAt + min(8 * i + lane % 8, task.count - 1) * kRowBytes + lane / 8 * 16;
  }
  float sums[kTiles][kRowTiles][4] = {};
  std::byte* stage = ring;
#pragma unroll 1
  for (uint32_t slice = sharer, chunk = begin; chunk < end; ++slice) {
    float own[kTiles][kRowTiles][4] = {};
    const uint32_t slice_end = chunks * (slice + 1) >> plan.slice_bits;
#pragma unroll 1
    do {
      wait_for_copies<kDepth - 1>();
      __syncwarp();
      typename Weights::Share shares[kTiles];
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) shares[tile] = reinterpret_cast<const Staged*>(stage)[tile].share(lane);
      uint4 x[4][kRowTiles];
#pragma unroll
      for (int i = 0; i < 4 * kRowTiles; ++i) {
        x[i % 4][i / 4] = load_fragments(shared_address(stage) + input_at[i / 4] + i % 4 * 64);
      }
      __syncwarp();
      if (chunk + kDepth < end) {
        fetch_weights(chunk + kDepth, stage);
        fetch_inputs(stage);
      }
      commit_copies();
      multiply_chunk<Weights>(shares, table, own, [&](int run, int row_tile) { return x[run][row_tile]; });
      stage = stage + plan.stage_bytes == ring + ring_bytes ? ring : stage + plan.stage_bytes;
    } while (++chunk < slice_end);
#pragma unroll
    for (int i = 0; i < kTiles * kRowTiles; ++i) {
      add_slice(sums[i / kRowTiles][i % kRowTiles], as_float4(own[i / kRowTiles][i % kRowTiles]));
    }
  }

  if (plan.sharing_bits > 0) {
    const auto left_by = [&](uint32_t other, int i) -> float4& {
      return reinterpret_cast<float4*>(ring + other * ring_bytes)[32 * i + lane];
    };
#pragma unroll
    for (int i = 0; i < kTiles * kRowTiles; ++i) left_by(0, i) = as_float4(sums[i / kRowTiles][i % kRowTiles]);
    __syncthreads();
    if (sharer != 0) return;
#pragma unroll
    for (uint32_t other = 0; other < kMostSlices; other += 2) {
      if (other >> plan.sharing_bits != 0) break;
#pragma unroll
      for (int i = 0; i < kTiles * kRowTiles; ++i) {
        add_two_slices(sums[i / kRowTiles][i % kRowTiles], other > 0 ? left_by(other, i) : float4{},
                       left_by(other + 1, i), linear.groups.tasks == nullptr);
      }
    }
  }
  finish(linear, task, first_tile, scale * Weights::kUnit, sums);
  // The next kernel waits for this one alone.
  if (linear.overlap == Overlap::kFollower) wait_for_inputs();
}

template <typename Weights, int kTiles, int kRowTiles>
__global__ void __launch_bounds__(most_warps(kRowTiles) * 32, (Weights::kEveryTile ? 16 : 8) / most_warps(kRowTiles))
    sliced_gemm(GemmArgs linear, uint32_t rows, Plan plan) {
  __shared__ typename Weights::Table table;
  // The GEMM that gathers follows the routing. It holds back the next one, which so finds the tasks at its start.
  if (!linear.gather && linear.overlap != Overlap::kLeader) release_next_kernel();
  if (linear.overlap == Overlap::kFollower) __threadfence();  // L1 may hold what the input's place held before
  table.fill();
  if (linear.gather || (linear.overlap == Overlap::kLeader && linear.groups.tasks != nullptr)) {
    wait_for_inputs();
    release_next_kernel();
  }
  ExpertTask task = block_task(linear, rows, 8 * kRowTiles, blockIdx.x + blockIdx.z);
  if (kRowTiles == 2) task.count += task.paired;
  if (task.count == 0) return;
  if (kRowTiles == 2 && Weights::kEveryTile && task.count <= 8)
    return multiply_task<Weights, kTiles, 1>(linear, task, plan, table);
  multiply_task<Weights, kTiles, kRowTiles>(linear, task, plan, table);
}

template <typename Weights, int kTiles, int kRowTiles>
void launch_sliced(const Queue& queue, const Linear& linear, uint32_t rows, uint32_t slices) {
  constexpr uint32_t kWeightBytes = kTiles * sizeof(StagedChunk<Weights>);
  constexpr uint32_t kDepth = kRingDepth<Weights, kTiles>;
  constexpr uint32_t kMostRings = kMostShared - sizeof(typename Weights::Table) / 1024 * 1024;
  static_assert(most_warps(kRowTiles) * kDepth * stage_bytes(kWeightBytes, 8 * kRowTiles) <= kMostRings);

  const bool routed = linear.groups.tasks != nullptr;
  // With more rows the experts alone fill the card.
  const uint32_t sharers = routed && rows > 2 ? 1 : slices;
  const uint32_t warps = std::max(sharers, kLeastWarps);
  const uint32_t blocks = linear.weights.tiles() / kTiles * sharers / warps;
  // Blocks that read the same weights start together, so that all but one find them in L2.
  const dim3 grid = routed ? dim3(1, blocks, linear.groups.most_tasks(rows, Role::kDecode))
                           : dim3(divide_up(rows, 8 * kRowTiles), blocks);
  const Plan plan{static_cast<uint32_t>(std::countr_zero(slices)), static_cast<uint32_t>(std::countr_zero(sharers)),
                  stage_bytes(kWeightBytes, std::min(rows, 8U * kRowTiles))};
  const uint32_t spreading = routed ? 0 : shared_to_spread(linear.weights, grid.x * grid.y);
  launch_up_to<sliced_gemm<Weights, kTiles, kRowTiles>, most_warps(kRowTiles) * 32, kMostRings>(
      queue, grid, warps * 32, std::clamp(spreading, warps * kDepth * plan.stage_bytes, kMostRings), args_of(linear),
      rows, plan);
}

}  // namespace

void sliced_linear(const Queue& queue, const Linear& linear, const Pass& pass, uint32_t slices) {
  static_assert(task_rows(Role::kDecode) == 8);
  const uint32_t rows = pass.rows;
  const bool routed = linear.groups.tasks != nullptr;
  const bool busy = routed || (rows > 8 && (linear.weights.tiles() >= 128 || rows > 128));
  // Where many experts have more than one task, reading their weights once is worth the larger rings.
  const bool crowded = rows > 8 && rows * linear.groups.top_k >= 2 * linear.groups.experts;
  with_policy(linear.weights.format, [&]<typename Weights>(Weights) {
    // Narrow formats are bound by unpacking, and two tiles halve what else a chunk costs.
    constexpr int kTiles = Weights::kLoads <= 2 ? 2 : 1;
    if (!busy) return launch_sliced<Weights, 1, 1>(queue, linear, rows, slices);
    if (routed ? crowded : slices <= most_warps(2))
      return launch_sliced<Weights, kTiles, 2>(queue, linear, rows, slices);
    launch_sliced<Weights, Weights::kEveryTile ? kTiles : 1, 1>(queue, linear, rows, slices);
  });
}

}  // namespace tf::sdk::cuda
