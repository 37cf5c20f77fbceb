// What the two kernels of a prefill's attention share: which queries a block has, and how their results are stored.
#pragma once

#include "sdk/ops/attention/flash.cuh"
#include "sdk/ops/run_tiles.h"

namespace tf::sdk::cuda {

// Queries are the (row, head) pairs of one KV head, rows outermost. A warp has 16, and walks all their keys. A set of
// kWarps warps' queries is of one run.
template <uint32_t kWarps>
class PromptQueries {
 public:
  // The sets of each KV head. Within a run, later ones have more keys.
  static uint32_t tiles(const Attend& op, const Pass& pass) { return RunTiles{kPairs, op.group_size()}.blocks(pass); }

  __device__ PromptQueries(const Attend& op, const Pass& pass, uint32_t of_kv_head, uint32_t tile)
      : kv_head(of_kv_head), op_(op), group_(op.group_size()) {
    const auto [run, index] = RunTiles{kPairs, group_}.find(pass, tile);
    lane = run.lane;
    first_ = run.first_row * group_ + index * kPairs;
    end_ = min(first_ + kPairs, (run.first_row + run.rows) * group_);
    shift_ = run.position - run.first_row;
  }

  const uint32_t kv_head;
  uint32_t lane;

  __device__ bool empty() const { return first_ >= end_; }
  // Of all the keys that any of them sees.
  __device__ uint32_t first_key() const { return op_.oldest_key(shift_ + first_ / group_); }
  __device__ uint32_t end_key() const { return shift_ + divide_up(end_, group_); }

  // The last stands in for those that a short set lacks.
  __device__ const float* query(uint32_t index) const {
    const uint32_t pair = min(first_ + index, end_ - 1);
    return op_.query(pair / group_, head_of(pair));
  }

  template <int kDim>
  __device__ void set_keys(Flash<kDim>& flash, uint32_t warp) const {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const uint32_t position = shift_ + min(first_ + own(warp, side), end_ - 1) / group_;
      flash.set_keys(side, op_.oldest_key(position), position);
    }
  }

  template <int kDim>
  __device__ void load(Flash<kDim>& flash, uint32_t warp) const {
    set_keys(flash, warp);
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      flash.set_query(side, flash.load_query(query(own(warp, side))), flash.oldest[side], flash.newest[side]);
    }
  }

  template <int kDim>
  __device__ void store(Flash<kDim>& flash, uint32_t warp) const {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const float share = 1 / flash.softmax.total(side);
      const uint32_t pair = first_ + own(warp, side);
      if (pair >= end_) continue;
      const uint32_t head = head_of(pair);
      if (op_.gated) {
        const auto* gates = reinterpret_cast<const float2*>(op_.query(pair / group_, head) + kDim) + threadIdx.x % 4;
#pragma unroll
        for (int i = 2 * side; i < kDim / 2; i += 4) {
          const float2 two = gates[i / 4 * 4];
          flash.sums[i] = gated(flash.sums[i], two.x);
          flash.sums[i + 1] = gated(flash.sums[i + 1], two.y);
        }
      }
      // Within 128 columns, an operand keeps the pairs that are 32 columns apart side by side.
      const auto packed = [&](int i) { return pack_bf16(flash.sums[i] * share, flash.sums[i + 1] * share); };
      uint16_t* first = op_.output.row(pair / group_) + Operand::place(head * kDim + column_of(0));
#pragma unroll
      for (int chunk = 0; chunk < kDim; chunk += 128) {
#pragma unroll
        for (int column = chunk; column < chunk + 32; column += 8) {
          const int i = column / 2 + 2 * side;
          uint16_t* to = first + Operand::place(column);
          if constexpr (kDim == 64) {
            *reinterpret_cast<uint2*>(to) = {packed(i), packed(i + 16)};
          } else {
            *reinterpret_cast<uint4*>(to) = {packed(i), packed(i + 16), packed(i + 32), packed(i + 48)};
          }
        }
      }
    }
  }

  // By the block's first 128 threads at least.
  __device__ void clear_padding() const {
    if (kv_head != 0) return;
    for (uint32_t row = divide_up(first_, group_); row * group_ < end_; ++row) cuda::clear_padding(op_.output, row);
  }

 private:
  static constexpr uint32_t kPairs = 16 * kWarps;

  __device__ static uint32_t own(uint32_t warp, int side) { return 16 * warp + threadIdx.x % 32 / 4 + 8 * side; }
  __device__ uint32_t head_of(uint32_t pair) const { return kv_head * group_ + pair % group_; }

  const Attend& op_;
  const uint32_t group_;
  uint32_t first_;
  uint32_t end_;
  uint32_t shift_;  // from a row to its position; it may wrap
};

}  // namespace tf::sdk::cuda
