// The fused kernel's fetching warp. It keeps the ring full of weights, whatever the other warps are waiting for.
//
// It shares a scheduler with four warps that seldom stall, so each of its instructions takes about ten cycles. What it
// does for a stage must stay well under the two thousand that the stage's bytes take to come.
#pragma once

#include "sdk/fused/memory.cuh"

namespace tf::sdk::fused {

class Fetcher {
 public:
  __device__ explicit Fetcher(const Layout& layout)
      : layout_(layout), ring_(shared_address(shared().units()) + layout.ring_at), free_end_(layout.ring_bytes) {}

  __device__ void work() {
#pragma unroll 1
    for (uint32_t i = 0; i < shared().fetched_count; ++i) {
      const Phase phase = shared().phases[shared().fetched[i]];
      if (phase.gathers) take_choices();
      const uint32_t units = phase.portion.tiles * phase.slices;
#pragma unroll 1
      for (uint32_t first = 0; first < units; first += phase.portion.round_units) fetch_round(phase, first, units);
    }
  }

 private:
  // A lane's unit, for the warp of its number.
  struct Unit {
    const std::byte* from;  // its first span
    uint32_t start;         // the same, in bytes from the SM's first tile as if all were neighbours
    int bytes;
    bool second;  // of the SM's two experts
    Piece piece;
  };

  __device__ static uint32_t lane() { return threadIdx.x % 32; }
  template <typename T>
  __device__ static T of_first_lane(T value) {
    return __shfl_sync(kWholeWarp, value, 0);
  }

  __device__ void take_choices() {
    shared().routed.await(routed_place_);
    chosen_ = shared().ranking.experts[lane()];
    shared().routed.empty[0].arrive();
    routed_place_.advance();
  }

  __device__ Unit unit_of(const Phase& phase, uint32_t index, bool is_real) const {
    const Portion& portion = phase.portion;
    const Divisor by_slices{portion.by_slices};
    const uint32_t tile = by_slices.of(index);
    const uint32_t slice = index - tile * phase.slices;
    const uint32_t begin = by_slices.of(phase.chunks * slice);
    const uint32_t origin = begin & ~(phase.span() - 1);
    const uint32_t chunks = is_real ? by_slices.of(phase.chunks * (slice + 1)) - origin : 0;
    const bool second = tile >= portion.first_rank_tiles;
    const uint32_t rank = portion.first_rank + (second ? 1 : 0);
    const uint32_t expert = __shfl_sync(kWholeWarp, chosen_, rank);
    const uint32_t number = (phase.top_k > 0 ? expert - rank : 0) * phase.tiles + portion.first_tile + tile;
    const uint32_t start = (tile * phase.chunks + origin) * portion.chunk_bytes;
    // On their way down, the experts each have an input of their own.
    const uint32_t input_chunk = origin + (second && !phase.gathers ? phase.chunks : 0);
    return {
        static_cast<const std::byte*>(phase.constants) + (size_t{number} * phase.chunks + origin) * portion.chunk_bytes,
        start,
        static_cast<int>((chunks + (chunks & (phase.span() - 1))) * portion.chunk_bytes),
        second,
        {.input = shared_address(shared().input + phase.first_run()) + 2 * kChunk * input_chunk,
         .sums = is_real ? sums_of(phase, layout_) + index * phase.unit_bytes() : 0,
         .begin = uint8_t(begin - origin),
         .end = uint8_t(chunks)}};
  }

  __device__ void fetch_round(const Phase& phase, uint32_t first, uint32_t units) {
    const Portion& portion = phase.portion;
    const uint32_t count = min(units - first, uint32_t{portion.round_units});
    Unit unit = unit_of(phase, first + lane(), lane() < count);
    unit.piece.ends_phase = first + count == units;
    const uint32_t firsts = __popc(__ballot_sync(kWholeWarp, lane() < count && !unit.second));
    if (portion.pieces == 1) return fetch_whole(phase, unit, count, firsts);

    const int pitch = portion.piece_chunks * portion.chunk_bytes;
    const bool is_even = portion.is_even && (firsts == 0 || firsts == count);
    int chunks_left = unit.piece.end;
#pragma unroll 1
    for (uint32_t left = portion.pieces; left > 0; --left) {
      const uint32_t bytes = max(min(unit.bytes, pitch), 0);
      unit.piece.end = max(min(chunks_left, int{portion.piece_chunks}), 0);
      unit.piece.ends_unit = left == 1;
      const uint32_t all_bytes = __reduce_add_sync(kWholeWarp, bytes);
      unit.piece.weights = claim(count * pitch) + lane() * pitch;
      Barrier& full = announce(phase, unit.piece, all_bytes);
      if (is_even) {
        copy_evenly(unit, bytes, count, pitch, phase.chunks / phase.slices * portion.chunk_bytes, full);
      } else if (bytes > 0) {
        load_bytes<true>(at<std::byte>(unit.piece.weights), unit.from, bytes, full);
      }
      __syncwarp();
      unit.from += pitch;
      unit.bytes -= pitch;
      chunks_left -= portion.piece_chunks;
      unit.piece.input += 2 * kChunk * portion.piece_chunks;
      unit.piece.begin = 0;
    }
  }

  // Whole units are neighbours, so one copy brings all that are one expert's. `firsts` are the first expert's.
  __device__ void fetch_whole(const Phase& phase, Unit& unit, uint32_t count, uint32_t firsts) {
    const uint32_t start = of_first_lane(unit.start);
    const uint32_t all_bytes = __shfl_sync(kWholeWarp, unit.start + unit.bytes, count - 1) - start;
    const uint32_t own_end = __shfl_sync(kWholeWarp, unit.start + unit.bytes, (unit.second ? count : firsts) - 1);
    unit.piece.weights = claim(all_bytes) + unit.start - start;
    unit.piece.ends_unit = true;
    Barrier& full = announce(phase, unit.piece, all_bytes);
    if (lane() == 0 || (lane() == firsts && firsts < count)) {
      load_bytes<true>(at<std::byte>(unit.piece.weights), unit.from, own_end - unit.start, full);
    }
    __syncwarp();
  }

  // The first lane's copy and those after it. One thread's loop is faster than a copy from each lane.
  __device__ static void copy_evenly(const Unit& unit, uint32_t bytes, uint32_t count, uint32_t pitch, uint32_t stride,
                                     Barrier& full) {
    auto* to = at<std::byte>(of_first_lane(unit.piece.weights));
    auto* from = reinterpret_cast<const std::byte*>(of_first_lane(reinterpret_cast<uintptr_t>(unit.from)));
    Barrier& landed = *at<Barrier>(of_first_lane(shared_address(&full)));
    bytes = of_first_lane(bytes);
    if (!elect_one()) return;
#pragma unroll 2
    for (uint32_t i = 0; i < count; ++i, to += pitch, from += stride) load_bytes<true>(to, from, bytes, landed);
  }

  // The address of room for the next stage, once those that lay there are done with.
  __device__ uint32_t claim(uint32_t bytes) {
    if (offset_ + bytes > layout_.ring_bytes) {
      lap_start_ += layout_.ring_bytes;
      offset_ = 0;
    }
    const uint32_t start = lap_start_ + offset_;
    if (lane() == turn_ % 32) own_start_ = start;
#pragma unroll 1
    while (start + bytes > free_end_ || turn_ - freed_ >= kStages) {
      free_end_ = __shfl_sync(kWholeWarp, own_start_, freed_ + 1) + layout_.ring_bytes;
      shared().ring.empty[freed_ % kStages].wait(freed_ / kStages);
      ++freed_;
    }
    offset_ += bytes;
    return ring_ + offset_ - bytes;
  }

  // Tells the warps of the stage that was claimed, and returns the barrier that its copies count towards.
  __device__ Barrier& announce(const Phase& phase, const Piece& piece, uint32_t bytes) {
    const uint32_t stage = turn_++ % kStages;
    if (lane() < kWarps) shared().pieces[stage][lane()] = piece;
    shared().ring.full[stage].arrive_expecting(lane() == 0 ? bytes : 0);
    if (phase.asides > 0 && lane() == 0) shared().ring.empty[stage].arrive_for(32 * kAsideWarps);
    return shared().ring.full[stage];
  }

  const Layout& layout_;
  const uint32_t ring_;
  // Stages are counted through the launch, and so are the ring's bytes.
  uint32_t turn_ = 0;
  uint32_t freed_ = 0;  // the first stage that may still be in use
  uint32_t free_end_;   // a lap past its start
  uint32_t lap_start_ = 0;
  uint32_t offset_ = 0;     // in this lap
  uint32_t own_start_ = 0;  // of the last stage with this lane's number
  StageRing<1>::Place routed_place_;
  uint32_t chosen_ = 0;  // the choice of this lane's number
};

}  // namespace tf::sdk::fused
