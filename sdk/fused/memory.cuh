// The fused kernel's shared memory.
#pragma once

#include "sdk/cuda/barriers.cuh"
#include "sdk/fused/phases.h"
#include "sdk/ops/linear/integer.cuh"
#include "sdk/ops/mamba/head_column.cuh"
#include "sdk/ops/route/one_row.cuh"

namespace tf::sdk::fused {

using namespace cuda;

inline constexpr uint32_t kThreads = 32 * kWarps;
inline constexpr uint32_t kFirstAsideThread = 32 * (kWarps - kAsideWarps);
inline constexpr uint32_t kStages = 8;

// Every thread that touches a stage arrives for itself, as racecheck does not follow one lane's arrival for its warp.
using Ring = StageRing<kStages>;
using IntegerTable = integers::Table<4>;

// How the rest of shared memory is cut, which follows the card.
struct Layout {
  // With room, products take turns with two places for their units' sums, so that none waits for the last one's to be
  // read. Otherwise this is 0.
  uint32_t second_sums_at;
  uint32_t ring_at;
  uint32_t ring_bytes;
  uint32_t stage_bytes;  // at most; a stage takes only what it needs of the ring
  uint32_t whole_bytes;  // or so many, where it then holds whole units
};

// What one warp is to do with one stage. Places are addresses in shared memory.
struct alignas(16) Piece {
  uint32_t weights;  // of the piece's first span
  uint32_t input;    // of that span's first chunk
  uint32_t sums;     // where the unit's go; 0 for a warp that has none
  uint8_t begin;     // of its chunks, counted from that one
  uint8_t end;
  bool ends_unit;
  bool ends_phase;
};

// The units' sums follow it, and then the ring's bytes.
struct alignas(128) Shared {
  union {
    // Rows of bf16 as [chunk, run, thread of four].
    uint4 input[kHeldColumns / 8];
    integers::Planes planes[kHeldColumns / integers::kBlockColumns];
    ScanStage<kFusedSpans> steps;
  };
  Phase phases[kMostPhases];
  uint8_t fetched[kMostPhases];  // the products that this SM has tiles of, or must take choices for
  uint32_t fetched_count;
  Scan scans[kMostScans];
  BatchRun run;
  uint32_t* exchange;  // this launch's half
  int patience;        // how often a wait may ask
  float plane_units[kHeldColumns / integers::kBlockColumns];
  float squares[kMostColumns / kChunk];
  RowRanking ranking;
  float scores[kMaxExperts];
  float choice_weights[kMaxTopK];
  Iq2Weights::Table table;
  IntegerTable integer_table;
  Ring ring;
  Piece pieces[kStages][kWarps];
  Barrier routers;      // where they meet: racecheck loses track of a second named barrier
  StageRing<1> routed;  // its stage is ranking.experts

  __device__ std::byte* units() { return reinterpret_cast<std::byte*>(this + 1); }
};

__device__ inline Shared& shared() {
  extern __shared__ __align__(128) std::byte fused_memory[];
  return *reinterpret_cast<Shared*>(fused_memory);
}

template <typename T>
__device__ inline T* at(uint32_t shared_address) {
  return static_cast<T*>(__cvta_shared_to_generic(shared_address));
}

// The address of a product's units' sums.
__device__ inline uint32_t sums_of(const Phase& phase, const Layout& layout) {
  return shared_address(shared().units()) + (phase.second_sums ? layout.second_sums_at : 0);
}

// Of all the warps that compute.
__device__ inline void meet() { sync_named(1, kThreads); }

// Where a run of 8 columns lies in Shared::input.
__device__ inline uint32_t run_place(uint32_t run) { return (run & ~15U) | run % 4 * 4 | run / 4 % 4; }

// For numbers under 2^15.
struct Divisor {
  uint32_t reciprocal;

  __device__ static Divisor by(uint32_t value) {
    return {__float2uint_ru(__fdividef(0x1.00001p31F, static_cast<float>(value)))};
  }
  __device__ uint32_t of(uint32_t value) const { return __umulhi(2 * value, reciprocal); }
};

}  // namespace tf::sdk::fused
