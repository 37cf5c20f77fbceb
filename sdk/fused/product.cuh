// The fused kernel's products. Slices, and the order of every sum, are those of the kernels in sdk/ops/linear.
#pragma once

#include "sdk/fused/memory.cuh"
#include "sdk/ops/linear/tile.cuh"

namespace tf::sdk::fused {

// Where a run of 8 columns lies in Shared::input.
__device__ inline uint32_t run_place(uint32_t run) { return (run & ~15U) | run % 4 * 4 | run / 4 % 4; }

template <typename T>
__device__ inline T* at(uint32_t shared_address) {
  return static_cast<T*>(__cvta_shared_to_generic(shared_address));
}

// One unit's sums in bf16 arithmetic.
template <typename Weights>
class FloatSums {
 public:
  __device__ void add(const Piece& piece) {
    const uint32_t lane = threadIdx.x % 32;
    const auto* tile = at<const std::byte>(piece.weights);
#pragma unroll(Weights::kLoads == 2 ? 2 : 1)
    for (uint32_t chunk = std::is_same_v<Weights, Iq2Weights> ? piece.begin : 0; chunk < piece.end; ++chunk) {
      const uint32_t input = piece.input + 16 * lane + 2 * kChunk * chunk;
      typename Weights::Share shares[1];
#pragma unroll
      for (int i = 0; i < Weights::kLoads; ++i) {
        shares[0].codes[i] = reinterpret_cast<const uint4*>(tile + Weights::codes_at(chunk))[32 * i + lane];
      }
#pragma unroll
      for (int i = 0; i < Weights::kWords; ++i) {
        shares[0].words[i] = *reinterpret_cast<const uint32_t*>(tile + Weights::word_at(chunk, lane, i));
      }
      multiply_chunk<Weights>(shares, table(), sums_, [&](int run, int) {
        // Only the mma's first column counts, and four threads' loads are one turn of the banks.
        uint4& x = x_[run % 2];
        asm volatile("{ .reg .pred first; setp.lt.u32 first, %5, 4; @first ld.shared.v4.u32 {%0,%1,%2,%3}, [%4]; }"
                     : "+r"(x.x), "+r"(x.y), "+r"(x.z), "+r"(x.w)
                     : "r"(input + 64 * run), "r"(lane));
        return x;
      });
    }
  }

  __device__ void leave(uint32_t place) {
    if (threadIdx.x % 4 == 0) at<float2>(place)[threadIdx.x % 32 / 4] = {sums_[0][0][0], sums_[0][0][2]};
    sums_[0][0][0] = sums_[0][0][2] = 0;
  }

 private:
  __device__ static decltype(auto) table() {
    if constexpr (std::is_same_v<Weights, Iq2Weights>) {
      return (shared().table);
    } else {
      return NoTable{};
    }
  }

  float sums_[1][1][4] = {};
  uint4 x_[2] = {};
};

// One unit's in integer arithmetic: a single block, whose planes are as long as its bf16 would be.
class IntegerSums {
 public:
  __device__ void add(const Piece& piece) {
    static_assert(sizeof(integers::Planes) == 2 * integers::kBlockColumns);
    if (piece.end == 0) return;
    const uint32_t lane = threadIdx.x % 32;
    const auto* codes = at<const uint4>(piece.weights);
    const uint32_t scales = *at<const uint32_t>(piece.weights + Iq2Weights::word_at(0, lane, 0));
    const uint32_t block = (piece.input - shared_address(shared().input)) / sizeof(integers::Planes);
    integers::multiply_block<IntegerTable::kRowBytes, 1>(
        {{codes[lane], codes[32 + lane]}, scales}, shared().integer_table.own_copy(),
        {{integers::Inputs::part_of(*at<integers::Planes>(piece.input)), shared().plane_units + block}}, terms_);
  }

  __device__ void leave(uint32_t place) const {
    if (threadIdx.x % 4 == 0) at<integers::Terms>(place)[threadIdx.x % 32 / 4] = terms_[0];
  }

 private:
  integers::Terms terms_[1] = {};
};

// Takes the warp through a product's stages.
template <typename Sums>
__device__ inline void sum_units(const Layout& layout, Ring::Place& place) {
  Sums sums;
  const Piece* own = &shared().pieces[0][threadIdx.x / 32];
#pragma unroll 1
  for (bool ended = false; !ended; place.advance(layout.stages)) {
    shared().ring.await(place);
    const uint4 words = *reinterpret_cast<const uint4*>(own + place.stage * kWarps);
    const Piece& piece = reinterpret_cast<const Piece&>(words);
    sums.add(piece);
    __syncwarp();
    shared().ring.release(place.stage);
    if (piece.sums != 0) sums.leave(piece.sums);
    ended = piece.ends_phase;
  }
}

// A thread finishes a pair of the SM's outputs. What it needs from memory it asks for before the units are summed.
class Finisher {
 public:
  __device__ Finisher(const Phase& phase, float2& residual)
      : phase_(phase),
        residual_(residual),
        is_real_(threadIdx.x < 8 * phase.portion.tiles),
        column_(phase.portion.first_tile * kTileRows + 2 * threadIdx.x) {
    if (!is_real_) return;
    const uint32_t rank = phase.portion.first_rank + (threadIdx.x / 8 < phase.portion.first_rank_tiles ? 0 : 1);
    scale_ = phase.top_k > 0 ? phase.scales[shared().ranking.experts[rank]] : phase.factor;
    if (phase.loads_residual) residual = *plain();
  }

  __device__ void finish(float unit, const Exchanger& exchanger) const {
    if (!is_real_) return;
    const uint32_t first = threadIdx.x / 8 * phase_.slices * 8 + threadIdx.x % 8;
    float2 total{};
    if (phase_.integers) {
#pragma unroll 4
      for (uint32_t i = 0; i < phase_.slices; ++i)
        reinterpret_cast<const integers::Terms*>(shared().units())[first + 8 * i].add_to(total);
    } else {
      float2 slices[kMostSlices];
#pragma unroll
      for (uint32_t i = 0; i < kMostSlices; ++i) {
        slices[i] = i < phase_.slices ? reinterpret_cast<const float2*>(shared().units())[first + 8 * i] : float2{};
      }
#pragma unroll
      for (const float2 slice : slices) total = {total.x + slice.x, total.y + slice.y};
    }
    const bool adds = phase_.epilogue == Epilogue::kAdd;
    const float2 old = adds ? residual_ : float2{};
    const float2 values = {fmaf(total.x, scale_ * unit, old.x), fmaf(total.y, scale_ * unit, old.y)};
    if (adds) residual_ = values;
    // Another SM may yet have to read the residual as it was before the block.
    if (adds && phase_.to == kNotExchanged) return;
    if (gives_operand(phase_.epilogue)) {
      return exchanger.publish(phase_.to + column_ / 2, operand_pair(phase_.epilogue, values.x, values.y));
    }
    if (phase_.to != kNotExchanged) exchanger.publish(phase_.to + column_, values);
    if (phase_.plain != nullptr) *plain() = values;
  }

 private:
  __device__ float2* plain() const { return static_cast<float2*>(phase_.plain) + column_ / 2; }

  const Phase& phase_;
  float2& residual_;
  const bool is_real_;
  const uint32_t column_;
  float scale_ = 0;
};

template <Format... kFormats>
__device__ inline void multiply(const Phase& phase, const Layout& layout, Ring::Place& place,
                                const Exchanger& exchanger, float2& residual) {
  if (phase.portion.tiles == 0) return;
  if ((&phase - 1)->kind == Kind::kProduct) meet();  // whose units' sums may still be being read
  const Finisher finisher(phase, residual);
  float unit = integers::kUnit;
  const auto in_bf16 = [&]<typename Weights>(Format format, Weights) {
    if (phase.format != format) return false;
    sum_units<FloatSums<Weights>>(layout, place);
    unit = Weights::kUnit;
    return true;
  };
  if (((kFormats == Format::kIQ2_XXS) || ...) && phase.integers) {
    sum_units<IntegerSums>(layout, place);
  } else {
    (in_bf16(kFormats, Policy<kFormats>{}) || ...);
  }
  meet();
  finisher.finish(unit, exchanger);
}

}  // namespace tf::sdk::fused
