// What the two kernels of a prefill's attention share: which queries a block has, and how their results are stored.
#pragma once

#include "sdk/ops/attention/flash.cuh"
#include "sdk/ops/run_tiles.h"

namespace tf::sdk::cuda {

__device__ inline float gated(float value, float gate) { return __fdividef(value, 1 + expf(-gate)); }

// Queries are the (row, head) pairs of one KV head, blockIdx.x, rows outermost. A warp has 16, and walks all their
// keys. A block's are of one run.
template <uint32_t kWarps>
class PromptQueries {
 public:
  static dim3 grid(const Attend& op, const Pass& pass) {
    return {op.cache.kv_heads, RunTiles{kPairs, op.group_size()}.blocks(pass)};
  }

  __device__ PromptQueries(const Attend& op, const Pass& pass) : op_(op), group_(op.group_size()) {
    // A run's longest tile starts first.
    const auto [run, index] = RunTiles{kPairs, group_}.find(pass, gridDim.y - 1 - blockIdx.y);
    lane = run.lane;
    first_ = run.first_row * group_ + index * kPairs;
    end_ = min(first_ + kPairs, (run.first_row + run.rows) * group_);
    shift_ = run.position - run.first_row;
  }

  uint32_t lane;

  __device__ bool empty() const { return first_ >= end_; }
  // Of all the keys that any of them sees.
  __device__ uint32_t first_key() const { return op_.oldest_key(shift_ + first_ / group_); }
  __device__ uint32_t end_key() const { return shift_ + divide_up(end_, group_); }

  template <int kDim>
  __device__ void load(Flash<kDim>& flash, uint32_t warp) const {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const uint32_t pair = min(own_pair(warp, side), end_ - 1);
      const uint32_t position = shift_ + pair / group_;
      flash.set_query(side, op_.query(pair / group_, head_of(pair)), op_.oldest_key(position), position);
    }
  }

  template <int kDim>
  __device__ void store(Flash<kDim>& flash, uint32_t warp) const {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const float share = 1 / flash.softmax.total(side);
      const uint32_t pair = own_pair(warp, side);
      if (pair >= end_) continue;
      const uint32_t head = head_of(pair);
      if (op_.gated) {
        const float* gates = op_.query(pair / group_, head) + kDim;
#pragma unroll
        for (int i = 0; i < kDim / 2; ++i) {
          if (side_of(i) == side) flash.sums[i] = gated(flash.sums[i], gates[column_of(i)]);
        }
      }
#pragma unroll
      for (int i = 2 * side; i < kDim / 2; i += 4) {
        *reinterpret_cast<uint32_t*>(op_.output.row(pair / group_) + Operand::place(head * kDim + column_of(i))) =
            pack_bf16(flash.sums[i] * share, flash.sums[i + 1] * share);
      }
    }
  }

  // By the block's first 128 threads at least.
  __device__ void clear_padding() const {
    if (blockIdx.x != 0) return;
    for (uint32_t row = divide_up(first_, group_); row * group_ < end_; ++row) cuda::clear_padding(op_.output, row);
  }

 private:
  static constexpr uint32_t kPairs = 16 * kWarps;

  __device__ uint32_t own_pair(uint32_t warp, int side) const {
    return first_ + 16 * warp + threadIdx.x % 32 / 4 + 8 * side;
  }
  __device__ uint32_t head_of(uint32_t pair) const { return blockIdx.x * group_ + pair % group_; }

  const Attend& op_;
  const uint32_t group_;
  uint32_t first_;
  uint32_t end_;
  uint32_t shift_;  // from a row to its position; it may wrap
};

}  // namespace tf::sdk::cuda
