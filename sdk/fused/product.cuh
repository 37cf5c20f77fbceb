// The fused kernel's products. Slices, and the order of every sum, are those of the kernels in sdk/ops/linear.
#pragma once

#include "sdk/fused/asides.cuh"
#include "sdk/ops/linear/tile.cuh"

namespace tf::sdk::fused {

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
    if (place != 0 && threadIdx.x % 4 == 0) at<float2>(place)[threadIdx.x % 32 / 4] = {sums_[0][0][0], sums_[0][0][2]};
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
    term_ = row_.multiply_block({{codes[lane], codes[32 + lane]}, scales}, unpacker_,
                                *at<integers::Planes>(piece.input), shared().plane_units[block]);
  }

  __device__ void leave(uint32_t place) const {
    if (place == 0 || threadIdx.x % 4 >= 2) return;
    integers::Terms& terms = at<integers::Terms>(place)[threadIdx.x % 32 / 4];
    terms.sums[threadIdx.x % 2] = term_.sum;
    terms.scales[threadIdx.x % 2] = term_.scale;
  }

 private:
  const integers::Unpacker<IntegerTable> unpacker_{shared().integer_table};
  integers::OneRow row_;
  integers::OneRow::Term term_{};
};

// Takes the warp through a product's stages. `turn` counts all of the launch's.
template <typename Sums>
__device__ inline void sum_units(uint32_t& turn) {
  Sums sums;
  const Piece* own = &shared().pieces[0][threadIdx.x / 32];
  uint4 words;
  const Piece& piece = reinterpret_cast<const Piece&>(words);
#pragma unroll 1
  do {
#pragma unroll 1
    do {
      const Ring::Place place{turn % kStages, turn / kStages};
      ++turn;
      shared().ring.await(place);
      words = *reinterpret_cast<const uint4*>(own + place.stage * kWarps);
      sums.add(piece);
      shared().ring.empty[place.stage].arrive();
    } while (!piece.ends_unit);
    sums.leave(piece.sums);
  } while (!piece.ends_phase);
}

// A thread finishes a pair of the SM's outputs. All that it can it works out before the units are summed, and the last
// threads do it, whose warps seldom have units.
class Finisher {
 public:
  __device__ Finisher(const Phase& phase, uint32_t sums, float2& residual) : residual_(residual) {
    const uint32_t pair = kThreads - 1 - threadIdx.x;
    if (pair >= 8 * phase.portion.tiles) return;
    const uint32_t column = phase.portion.first_tile * kTileRows + 2 * pair;
    const uint32_t rank = phase.portion.first_rank + (pair / 8 < phase.portion.first_rank_tiles ? 0 : 1);
    slices_ = phase.slices;
    first_ = sums + (pair / 8 * slices_ * 8 + pair % 8) * (phase.unit_bytes() / 8);
    epilogue_ = phase.epilogue;
    is_dense_ = phase.top_k == 0;
    scores_ = phase.normalizes;
    scale_ = phase.top_k > 0 ? phase.scales[shared().ranking.experts[rank]] : phase.factor;
    if (phase.to != kNotExchanged) to_ = phase.to + column / (gives_operand(epilogue_) ? 2 : 1);
    if (phase.plain != nullptr) plain_ = static_cast<float2*>(phase.plain) + column / 2;
    if (phase.loads_residual) residual = *plain_;
    // Another SM may yet have to read the residual as it was before the block.
    if (epilogue_ == Epilogue::kAdd && to_ == kNotExchanged) plain_ = nullptr;
  }

  __device__ void finish(bool of_integers, float unit) const {
    if (slices_ == 0) return;
    const float2 total = of_integers ? sum_of_terms() : sum_of_slices();
    const bool adds = epilogue_ == Epilogue::kAdd;
    const float2 old = adds ? residual_ : float2{};
    float2 values = {fmaf(total.x, scale_ * unit, old.x), fmaf(total.y, scale_ * unit, old.y)};
    if (adds) residual_ = values;
    if (gives_operand(epilogue_)) return publish(to_, operand_pair(epilogue_, values.x, values.y));
    if (scores_) values = {sigmoid_score(values.x), sigmoid_score(values.y)};
    if (to_ != kNotExchanged) publish(to_, values);
    if (plain_ != nullptr) *plain_ = values;
  }

 private:
  __device__ float2 sum_of_terms() const {
    float2 total{};
#pragma unroll 4
    for (uint32_t i = 0; i < slices_; ++i) at<const integers::Terms>(first_)[8 * i].add_to(total);
    return total;
  }

  __device__ float2 sum_of_slices() const {
    float2 slices[kMostSlices];
#pragma unroll
    for (uint32_t i = 0; i < kMostSlices; ++i) {
      slices[i] = i < slices_ ? at<const float2>(first_)[8 * i] : float2{};
    }
    float2 total{};
#pragma unroll
    for (uint32_t i = 0; i < kMostSlices; i += 2) {
      total = {add_two_slices(total.x, slices[i].x, slices[i + 1].x, is_dense_),
               add_two_slices(total.y, slices[i].y, slices[i + 1].y, is_dense_)};
    }
    return total;
  }

  float2& residual_;
  uint32_t slices_ = 0;  // 0: this thread has no pair
  uint32_t first_ = 0;
  uint32_t to_ = kNotExchanged;
  float2* plain_ = nullptr;
  float scale_ = 0;
  Epilogue epilogue_{};
  bool is_dense_ = false;
  bool scores_ = false;
};

template <Format... kFormats>
__device__ inline void multiply(const Phase& phase, const Layout& layout, uint32_t& turn, uint32_t& routed,
                                float2& residual) {
  if (phase.portion.tiles == 0 && phase.asides == 0) return;
  if (layout.second_sums_at == 0) meet();
  const float unit =
      phase.integers ? integers::kUnit : ((phase.format == kFormats ? Policy<kFormats>::kUnit : 1) * ...);
  const Finisher finisher(phase, sums_of(phase, layout), residual);
  const bool of_integers = ((kFormats == Format::kIQ2_XXS) || ...) && phase.integers;
  const auto in_bf16 = [&]<typename Weights>(Format format, Weights) {
    if (phase.format != format) return false;
    sum_units<FloatSums<Weights>>(turn);
    return true;
  };
  if (phase.asides > 0 && threadIdx.x >= kFirstAsideThread) {
    work_beside(phase, routed);
    turn += phase.portion.stages;
  } else if (phase.portion.tiles > 0) {
    of_integers ? sum_units<IntegerSums>(turn) : void((in_bf16(kFormats, Policy<kFormats>{}) || ...));
  }
  meet();
  finisher.finish(of_integers, unit);
}

}  // namespace tf::sdk::fused
