// How a short causal conv's threads go through a pass whose earlier inputs are in a replay ring. The grid's x is the
// caller's, for columns. Its y deals out the steps: a run's replayed rows, then its new ones.
#pragma once

#include <algorithm>

#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/run_tiles.h"

namespace tf::sdk::cuda {

inline constexpr uint32_t kConvThreads = 128;
inline constexpr int kConvHistory = 3;           // the inputs before a step's own
inline constexpr uint32_t kConvPromptRows = 16;  // of a run, for each of its blocks

// How many rows a thread loads at once, and how many blocks an SM holds with the registers that this takes.
template <Role kRole>
inline constexpr int kConvStrip = kRole == Role::kPrefill ? 8 : 3;
template <Role kRole>
inline constexpr uint32_t kConvBlocks = kRole == Role::kPrefill ? 5 : 6;

// For __launch_bounds__. Code for other SMs than Hopper's would spill to meet the count.
template <Role kRole>
#if __CUDA_ARCH__ != 900
inline constexpr uint32_t kConvLeastBlocks = kConvBlocks<kRole> - 1;
#else
inline constexpr uint32_t kConvLeastBlocks = kConvBlocks<kRole>;
#endif

// One thread's place in each row of a table.
struct Column {
  float* first;
  uint32_t row_bytes;

  __device__ Column(float* place, uint32_t stride) : first(place), row_bytes(stride * sizeof(float)) {}
  __device__ Column(const Rows& rows, uint32_t column) : Column(rows.data + column, rows.stride) {}

  // Left to itself, the compiler redoes the 64-bit sums that made `first` for every row.
  __device__ float* operator[](uint32_t row) const {
    float* place;
    asm("mad.wide.u32 %0, %1, %2, %3;" : "=l"(place) : "r"(row), "r"(row_bytes), "l"(first));
    __builtin_assume(__isGlobal(place));
    return place;
  }
  __device__ Column from(uint32_t row) const {
    Column rest = *this;
    rest.first = (*this)[row];
    return rest;
  }
};

// Where a thread's raw inputs are. Its ring holds a run's history and replayed rows, and also a whole window.
struct ConvSource {
  Column fresh;
  Column rings;
  uint32_t ring_length;

  __device__ ConvSource(const Column& new_rows, const Ring<float>& ring, uint32_t ring_column)
      : fresh(new_rows), rings(ring.data + ring_column, ring.stride), ring_length(ring.length) {}
};

// A thread's float or float4 of one run. Rows count from the run's first new one, so those in the ring are negative.
template <typename T>
class RawColumn {
 public:
  __device__ RawColumn(const ConvSource& source, const BatchRun& run)
      : ring_(source.rings.from(run.lane * source.ring_length)),
        fresh_(source.fresh.from(run.first_row)),
        ring_length_(source.ring_length),
        first_slot_(run.position % ring_length_),
        oldest_row_(-static_cast<int>(run.position)),
        first_new_step_(run.first_step + run.replay_rows) {}

  __device__ void prefetch(int first, int end) const {
#pragma unroll 1
    for (int row = first; row < end; ++row) prefetch_l2(slot(saved_slot(row)));
  }

  // Calls write(step, inputs) for rows [first, end), at least one, with a row's history and then its own input. kStrip
  // rows are loaded at once, and the ring's part of the first strip ahead of wait_for_inputs().
  template <int kStrip, bool kSaves, typename Write>
  __device__ void walk(int first, int end, const Write& write) const {
    T raw[kConvHistory + kStrip];
    const int saved_end = min(end, 0);
#pragma unroll
    for (int i = 0; i < kConvHistory + kStrip; ++i) {
      const int row = first - kConvHistory + i;
      raw[i] = row >= oldest_row_ && row < saved_end ? *slot(saved_slot(row)) : T{};
    }
    prefetch(first + kStrip, saved_end);
    wait_for_inputs();
#pragma unroll
    for (int i = 0; i < kConvHistory + kStrip; ++i) {
      const int row = first - kConvHistory + i;
      if (row >= 0 && row < end) raw[i] = *fresh(row);
    }

    while (true) {
#pragma unroll
      for (int i = 0; i < kStrip; ++i) {
        const int row = first + i;
        if (kSaves && row >= 0) *slot(min(first_slot_ + row, first_slot_ + row - ring_length_)) = raw[kConvHistory + i];
        write(first_new_step_ + row, raw + i);
        if (row + 1 == end) return;
      }
      first += kStrip;
#pragma unroll
      for (int i = 0; i < kConvHistory; ++i) raw[i] = raw[kStrip + i];
#pragma unroll
      for (int i = 0; i < kStrip; ++i) {
        const int row = first + i;
        const float* input = (row < 0 ? Column(ring_) : Column(fresh_))[row < 0 ? saved_slot(row) : row];
        if (row < end) raw[kConvHistory + i] = *reinterpret_cast<const T*>(input);
      }
    }
  }

  // New rows [first, end), which may lie any number of laps ahead.
  template <int kStrip>
  __device__ void save(int first, int end) const {
    for (uint32_t at = (first_slot_ + first) % ring_length_; first < end; first += kStrip) {
      T raw[kStrip];
#pragma unroll
      for (int i = 0; i < kStrip; ++i) raw[i] = *fresh(min(first + i, end - 1));
#pragma unroll
      for (int i = 0; i < kStrip; ++i, at = at + 1 == ring_length_ ? 0 : at + 1) {
        if (first + i < end) *slot(at) = raw[i];
      }
    }
  }

 private:
  __device__ T* slot(uint32_t index) const { return reinterpret_cast<T*>(ring_[index]); }
  // Less than a lap needs no modulo: of the two unsigned candidates, the wrong one is the larger.
  __device__ uint32_t saved_slot(int row) const { return min(first_slot_ + row, first_slot_ + row + ring_length_); }
  __device__ const T* fresh(int row) const { return reinterpret_cast<const T*>(fresh_[row]); }

  const Column ring_;
  const Column fresh_;
  const uint32_t ring_length_;
  const uint32_t first_slot_;  // row 0's
  const int oldest_row_;       // position 0, before which the inputs are zeros
  const uint32_t first_new_step_;
};

// A piece can wrap around the ring, so the block that replays, which alone reads the ring, saves the last rows.
template <typename T, int kStrip, typename Write>
__device__ inline void convolve_pieces(const Pass& pass, const ConvSource& source, const Write& write) {
  const RunTiles tiles{kConvPromptRows};
  const auto [run, index] = tiles.find(pass, blockIdx.y);
  if (index >= tiles.count(run)) return;
  const RawColumn<T> column(source, run);
  const int rows = run.rows;
  const int first = index == 0 ? -static_cast<int>(run.replay_rows) : static_cast<int>(index * kConvPromptRows);
  column.template walk<kStrip, false>(first, min((index + 1) * kConvPromptRows, run.rows), write);
  if (index == 0) column.template save<kStrip>(max(rows - kConvHistory - run.unstored_steps, 0), rows);
}

// A graph serves any number of runs, so the blocks that there are share few runs or take turns at many.
template <typename T, int kStrip, typename Write>
__device__ inline void convolve_windows(const Pass& pass, const ConvSource& source, const Write& write) {
  const uint32_t runs = pass.batch->run_count;
  if (runs == 0) return;
  const uint32_t sharers = max(gridDim.y / runs, 1);
  const uint32_t sharer = blockIdx.y / runs;
#pragma unroll 1
  for (uint32_t index = blockIdx.y % runs; index < runs; index += gridDim.y) {
    const BatchRun& run = pass.batch->runs[index];
    const uint32_t steps = run.replay_rows + run.rows;
    // Where new rows overwrite replayed ones, one thread takes them all in order.
    const uint32_t share =
        sharers == 1 || kConvHistory + steps > source.ring_length ? steps : divide_up(steps, sharers);
    if (sharer * share >= steps) continue;
    const int first = static_cast<int>(sharer * share - run.replay_rows);
    const int end = min(first + static_cast<int>(share), static_cast<int>(run.rows));
    RawColumn<T>(source, run).template walk<kStrip, true>(first, end, write);
  }
}

// Calls write(step, inputs) for this block's steps, and saves the new rows that later passes need.
template <Role kRole, typename T, typename Write>
__device__ inline void convolve_steps(const Pass& pass, const ConvSource& source, const Write& write) {
  if constexpr (kRole == Role::kPrefill) {
    convolve_pieces<T, kConvStrip<kRole>>(pass, source, write);
  } else {
    convolve_windows<T, kConvStrip<kRole>>(pass, source, write);
  }
}

// For so many threads across. A round gets no more blocks than the card holds at once, so that all start early.
inline dim3 conv_grid(const Pass& pass, uint32_t threads) {
  const uint32_t across = divide_up(threads, kConvThreads);
  if (pass.role == Role::kPrefill) return {across, RunTiles{kConvPromptRows}.blocks(pass)};
  constexpr uint32_t kBlocksPerRow = 4;  // a row stands for its replayed steps too
  const uint32_t most = card_attribute(cudaDevAttrMultiProcessorCount) * kConvBlocks<Role::kDecode> / across;
  return {across, std::max(std::min(kBlocksPerRow * std::max(pass.rows, pass.runs), most), 1U)};
}

}  // namespace tf::sdk::cuda
