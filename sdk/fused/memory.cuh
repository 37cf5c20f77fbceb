// The fused kernel's shared memory, and its way to the exchange.
#pragma once

#include "sdk/cuda/barriers.cuh"
#include "sdk/fused/phases.h"
#include "sdk/ops/linear/integer.cuh"
#include "sdk/ops/mamba/head_column.cuh"
#include "sdk/ops/route/one_row.cuh"

namespace tf::sdk::fused {

using namespace cuda;

inline constexpr uint32_t kThreads = 32 * kWarps;
inline constexpr uint32_t kMostStages = 6;

using Ring = StageRing<kMostStages>;
using IntegerTable = integers::Table<4>;

// How the rest of shared memory is cut, which follows the card.
struct Layout {
  uint32_t units_bytes;
  uint32_t stage_bytes;
  uint32_t stages;
};

// What one warp is to do with one stage. Places are addresses in shared memory.
struct alignas(16) Piece {
  uint32_t weights;  // of the piece's first span
  uint32_t input;    // of that span's first chunk
  uint32_t sums;     // where the unit's go, if this piece ends it; otherwise 0
  uint8_t begin;     // of its chunks, counted from that one
  uint8_t end;
  bool ends_phase;
};

// The units' sums follow it, and then the ring's stages.
struct alignas(128) Shared {
  union {
    // A row of bf16 as [chunk, run, thread of four], or two experts' rows.
    uint4 input[kMostColumns / 8];
    integers::Planes planes[kMostColumns / integers::kBlockColumns];
    ScanStage<kFusedSpans> steps;
  };
  Phase phases[kMostPhases];
  Scan scans[kMostScans];
  BatchRun run;
  float plane_units[kMostColumns / integers::kBlockColumns];
  float squares[kMostColumns / kChunk];
  RowRanking ranking;
  float choice_weights[kMaxTopK];
  Iq2Weights::Table table;
  IntegerTable integer_table;
  Ring ring;
  Piece pieces[kMostStages][kWarps];
  StageRing<1> routed;  // its stage is ranking.experts

  __device__ std::byte* units() { return reinterpret_cast<std::byte*>(this + 1); }
  __device__ std::byte* stage(const Layout& layout, uint32_t index) {
    return units() + layout.units_bytes + index * layout.stage_bytes;
  }
};

__device__ inline Shared& shared() {
  extern __shared__ __align__(128) std::byte fused_memory[];
  return *reinterpret_cast<Shared*>(fused_memory);
}

// Of all the warps that compute.
__device__ inline void meet() { sync_named(1, kThreads); }

// One thread's view of this launch's half of the exchange.
class Exchanger {
 public:
  __device__ explicit Exchanger(uint32_t* half) : half_(half) {}

  __device__ void publish(uint32_t offset, uint32_t bits) const {
    asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(half_ + offset), "r"(~bits) : "memory");
  }
  __device__ void publish(uint32_t offset, float2 values) const {
    asm volatile("st.relaxed.gpu.global.v2.u32 [%0], {%1, %2};" ::"l"(half_ + offset), "r"(~__float_as_uint(values.x)),
                 "r"(~__float_as_uint(values.y))
                 : "memory");
  }

  // Waits for `count` of kMost stretches of kWords words, `stride` apart; the rest read as zero. A thread that has
  // waited for seconds in all gives up for good. What it lacks then reads as NaN, which reaches the logits, and so the
  // host.
  template <int kMost, int kWords>
  __device__ void await(uint32_t (&words)[kMost][kWords], uint32_t offset, uint32_t stride, int count) {
    const uint32_t* from = half_ + offset;
#pragma unroll
    for (int i = 0; i < kMost * kWords; ++i) words[i / kWords][i % kWords] = ~0U;
    for (bool whole = false; !whole;) {
#pragma unroll
      for (int i = 0; i < kMost; ++i) {
        if (i < count) load(words[i], from + i * stride);
      }
      uint32_t least = 1;
#pragma unroll
      for (int i = 0; i < kMost * kWords; ++i) least = min(least, words[i / kWords][i % kWords]);
      whole = least != 0 || --patience_ <= 0;
    }
#pragma unroll
    for (int i = 0; i < kMost * kWords; ++i) words[i / kWords][i % kWords] = ~words[i / kWords][i % kWords];
  }

  __device__ float await(uint32_t offset) {
    uint32_t word[1][1] = {};
    await(word, offset, 0, 1);
    return __uint_as_float(word[0][0]);
  }

 private:
  template <int kWords>
  __device__ static void load(uint32_t (&to)[kWords], const uint32_t* from) {
    if constexpr (kWords == 4) {
      asm volatile("ld.relaxed.gpu.global.v4.u32 {%0,%1,%2,%3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "l"(from)
                   : "memory");
    } else if constexpr (kWords == 2) {
      asm volatile("ld.relaxed.gpu.global.v2.u32 {%0,%1}, [%2];" : "=r"(to[0]), "=r"(to[1]) : "l"(from) : "memory");
    } else {
      asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(to[0]) : "l"(from) : "memory");
    }
  }

  uint32_t* const half_;
  int patience_ = 1 << 23;
};

// For numbers under 2^15.
struct Divisor {
  uint32_t reciprocal;

  __device__ explicit Divisor(uint32_t by) {
    reciprocal = __float2uint_ru(__fdividef(0x1.00001p31F, static_cast<float>(by)));
  }
  __device__ uint32_t of(uint32_t value) const { return __umulhi(2 * value, reciprocal); }
};

}  // namespace tf::sdk::fused
