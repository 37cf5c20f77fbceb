// A block of tiled_gemm multiplies one task's rows by 32 rows of weights for each of its
// warps. The warps share the activations through shared memory, and each unpacks its own weights once for all of them.
#pragma once

#include "sdk/ops/linear/tile.cuh"

namespace tf::sdk::cuda {

inline constexpr int kPanelTiles = 2;  // a warp's
inline constexpr uint32_t kPanelStages = 3;

// One chunk of the activations, as two halves whose rows of 128 bytes are swizzled.
template <int kRowTiles>
struct StagedInputs {
  static constexpr uint32_t kRows = 8 * kRowTiles;
  uint4 segments[2][kRows][8];

  __device__ uint4* at(uint32_t row, uint32_t segment) { return &segments[segment / 8][row][segment % 8 ^ row % 8]; }
};

// How a block starts: it fills the weights' table and finds its task, which may be empty.
template <typename Table>
__device__ inline ExpertTask begin_panel(const GemmArgs& linear, uint32_t rows, uint32_t block_rows, Table& table) {
  if (linear.overlap == Overlap::kLeader) wait_for_inputs();
  release_next_kernel();
  table.fill();
  if (linear.groups.tasks != nullptr) wait_for_inputs();
  return block_task(linear, rows, block_rows, blockIdx.y);
}

// blockIdx.x counts panels of weights, blockIdx.y tasks and blockIdx.z slices.
template <typename Weights, int kRowTiles, uint32_t kThreads>
class Panel {
 public:
  static constexpr int kTiles = kPanelTiles;
  using Stage = StagedInputs<kRowTiles>;
  using Shares = typename Weights::Share[kTiles];
  static constexpr uint32_t kRowsAtOnce = kThreads / 16;
  static constexpr int kCopies = divide_up(Stage::kRows, kRowsAtOnce);
  static constexpr uint32_t kSources = kRowsAtOnce * kCopies;

  // `sources` has room for kSources words.
  __device__ Panel(const GemmArgs& linear, const ExpertTask& task, void* stages, uint32_t* sources)
      : linear_(linear), task_(task), stages_(static_cast<Stage*>(stages)), sources_(sources) {
    const uint32_t chunks = linear.weights.chunks();
    begin = chunks * blockIdx.z / gridDim.z;
    end = chunks * (blockIdx.z + 1) / gridDim.z;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      cursors_[tile] = {tile_start<Weights>(linear.weights, task.expert, has_tiles() ? first_tile() + tile : 0), begin,
                        threadIdx.x % 32};
    }
    if (threadIdx.x < Stage::kRows) {
      sources[threadIdx.x % kRowsAtOnce * kCopies + threadIdx.x / kRowsAtOnce] =
          input_row(linear, task, threadIdx.x) * (linear.input.stride / 8);
    }
  }

  uint32_t begin;
  uint32_t end;

  __device__ Stage& stage_of(uint32_t chunk) const { return stages_[chunk % kPanelStages]; }

  // One group of copies, which is empty past the end. A barrier must lie between the constructor and the first.
  __device__ void fetch_inputs(uint32_t chunk) const {
    if (chunk < end) {
      const uint4* from = reinterpret_cast<const uint4*>(linear_.input.data) + chunk * 16 + threadIdx.x % 16;
      uint4* to = stage_of(chunk).at(threadIdx.x / 16, threadIdx.x % 16);
      uint32_t rows[kCopies];
#pragma unroll
      for (int i = 0; i < kCopies; ++i) rows[i] = sources_[threadIdx.x / 16 * kCopies + i];
#pragma unroll
      for (int i = 0; i < kCopies; ++i) {
        if ((i + 1) * kRowsAtOnce > Stage::kRows && i * kRowsAtOnce + threadIdx.x / 16 >= Stage::kRows) break;
        copy_async(to + i * kRowsAtOnce * 8, from + rows[i]);
      }
    }
    commit_copies();
  }

  // For each chunk in turn; past the end it repeats the last. Registers hold only one ahead, so later ones are called
  // to L2.
  __device__ void fetch_weights(uint32_t chunk, Shares& shares) {
    constexpr uint32_t kAhead = 4;
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      shares[tile] = cursors_[tile].load();
      if (chunk + kAhead < end) cursors_[tile].template prefetch<kAhead>();
      if (chunk + 1 < end) cursors_[tile].step(chunk);
    }
  }

  // By the whole block, once nothing reads the stages any more.
  __device__ void store(float (&sums)[kTiles][kRowTiles][4]) const {
    if (gridDim.z > 1) return has_tiles() ? leave_slice(linear_, task_, first_tile(), sums) : void();
    constexpr uint32_t kWidth = kThreads / 32 * kTiles * kTileRows;
    const float scale = linear_.weights.scales[task_.expert] * Weights::kUnit;
    static_assert(kWidth % kChunk == 0);
    // An operand's pairs lie apart, so the block gathers them into lines first.
    auto* pairs = reinterpret_cast<uint32_t*>(stages_);
    const uint32_t first_column = blockIdx.x * kWidth;
    const uint32_t pitch = kWidth / 2 + 1;
    if (gives_operand(linear_.epilogue)) __syncthreads();
    if (has_tiles()) {
      finish(linear_, task_, first_tile(), scale, sums, [&](uint32_t row, uint32_t column, uint32_t pair) {
        pairs[(row - task_.first) * pitch + Operand::place(column - first_column) / 2] = pair;
      });
    }
    if (!gives_operand(linear_.epilogue)) return;
    __syncthreads();
    const uint32_t pair = threadIdx.x % (kWidth / 2);
    if (first_column + 2 * pair >= linear_.operand.stride) return;
#pragma unroll 4
    for (uint32_t row = threadIdx.x / (kWidth / 2); row < task_.count; row += 2) {
      reinterpret_cast<uint32_t*>(linear_.operand.row(task_.first + row) + first_column)[pair] =
          pairs[row * pitch + pair];
    }
  }

 private:
  __device__ static uint32_t first_tile() { return (blockIdx.x * kThreads + threadIdx.x) / 32 * kTiles; }
  __device__ bool has_tiles() const { return first_tile() < linear_.weights.tiles(); }

  const GemmArgs& linear_;
  const ExpertTask task_;
  Stage* stages_;
  const uint32_t* sources_;
  ShareCursor<Weights> cursors_[kTiles];
};

inline dim3 panel_grid(const Linear& linear, const Pass& pass, uint32_t threads, uint32_t block_rows, uint32_t slices) {
  const bool routed = linear.groups.tasks != nullptr;
  return {divide_up(linear.weights.tiles(), threads / 32 * kPanelTiles),
          routed ? linear.groups.most_tasks(pass.rows, pass.role) : divide_up(pass.rows, block_rows), slices};
}

}  // namespace tf::sdk::cuda
