// The fused kernel's fetching warp. It keeps the ring full of weights, whatever the other warps are waiting for.
#pragma once

#include "sdk/fused/memory.cuh"

namespace tf::sdk::fused {

// One of an SM's units of a product.
struct Unit {
  uint32_t tile;  // among the SM's
  uint32_t begin;
  uint32_t end;  // of its chunks; there are none for a warp that has no unit

  __device__ Unit(const Phase& phase, Divisor by_slices, uint32_t round_first, uint32_t warp) {
    tile = by_slices.of(round_first + warp);
    const uint32_t slice = round_first + warp - tile * phase.slices;
    begin = by_slices.of(phase.chunks * slice);
    end = warp < phase.portion.round_units && tile < phase.portion.tiles ? by_slices.of(phase.chunks * (slice + 1))
                                                                         : begin;
  }
};

// `first_sm` takes the first tiles.
__device__ inline Portion portion_of(const Phase& phase, uint32_t first_sm, uint32_t stage_bytes) {
  const uint32_t most = phase.most_tiles(gridDim.x);
  const uint32_t first = min((blockIdx.x + gridDim.x - first_sm) % gridDim.x * most, phase.all_tiles());
  const uint32_t tiles = min(most, phase.all_tiles() - first);
  const uint32_t span_bytes = phase.span() * fused_chunk_bytes(phase.format);
  // A piece that starts inside a span brings one more.
  const uint32_t spare = phase.chunks % (phase.slices * phase.span()) != 0 ? phase.span() - 1 : 0;
  const uint32_t units = max(tiles * phase.slices, 1U);
  const uint32_t spans = divide_up(divide_up(phase.chunks, phase.slices), phase.span());
  const uint32_t most_units = min(kWarps, stage_bytes / ((1 + spare) * span_bytes));
  const uint32_t even_units = divide_up(units, divide_up(units, most_units));
  // A round lasts as long as the busiest of the SM's four schedulers takes.
  const uint32_t fours = divide_up(even_units, 4) * 4;
  const uint32_t round_units = fours <= min(most_units, units) ? fours : even_units;
  const uint32_t pieces = divide_up(spans, stage_bytes / round_units / span_bytes - spare);
  const uint32_t piece_spans = divide_up(spans, pieces);
  return {uint16_t(first),
          uint16_t((piece_spans + spare) * span_bytes),
          uint8_t(tiles),
          uint8_t(first / phase.tiles),
          uint8_t(min(tiles, phase.tiles - first % phase.tiles)),
          uint8_t(round_units),
          uint8_t(piece_spans * phase.span()),
          uint8_t(pieces)};
}

// Products that follow one another each start where the one before has ended, so that small ones run side by side.
// Those that add to the residual stream follow none, so each of its values is always the same thread's.
__device__ inline uint32_t first_sm_of(const Phase* product) {
  uint32_t first_sm = 0;
  for (const Phase* earlier = product - 1; earlier->kind == Kind::kProduct; --earlier) {
    first_sm += divide_up(earlier->all_tiles(), earlier->most_tiles(gridDim.x));
  }
  return first_sm % gridDim.x;
}

// Fills in what a phase is for this SM.
__device__ inline void share_out(Phase& phase, uint32_t stage_bytes) {
  if (phase.kind != Kind::kProduct && phase.kind != Kind::kPairs) return;
  const Phase& product = *(&phase + (phase.kind == Kind::kPairs ? phase.tiles : 0));
  const Portion portion = portion_of(product, first_sm_of(&product), stage_bytes);
  if (phase.kind == Kind::kProduct) {
    phase.portion = portion;
    if (phase.top_k == 0) phase.factor = *phase.scales;
    return;
  }
  // Experts on their way down get the rows of the one or two that the SM has tiles of.
  const uint32_t row_runs = 16 * product.chunks;
  const bool by_rank = product.top_k > 0 && !product.gathers;
  phase.from += by_rank ? 4 * portion.first_rank * row_runs : 0;
  phase.width = portion.tiles == 0 ? 0 : by_rank && portion.tiles > portion.first_rank_tiles ? 2 * row_runs : row_runs;
  phase.gathers = product.gathers;
  phase.integers = product.integers;
}

class Fetcher {
 public:
  __device__ explicit Fetcher(const Layout& layout) : layout_(layout) {}

  __device__ void work(uint32_t phase_count) {
    const Phase* const end = shared().phases + phase_count;
    const Phase* called = shared().phases;
#pragma unroll 1
    for (const Phase* phase = shared().phases; phase < end; ++phase) {
      if (phase->kind != Kind::kProduct) continue;
      // Whatever is read up to the SM's next dense product.
      while (is_own_dense(*phase) && called < end) {
        const Phase& next = *called++;
        call_to_l2(next);
        if (&next > phase && is_own_dense(next)) break;
      }
      if (phase->gathers) take_choices();
      if (phase->portion.tiles > 0) fetch(*phase);
    }
  }

 private:
  __device__ static uint32_t lane() { return threadIdx.x % 32; }
  __device__ static bool is_own_dense(const Phase& phase) { return phase.top_k == 0 && phase.portion.tiles > 0; }

  __device__ void take_choices() {
    shared().routed.await(routed_place_);
    chosen_ = shared().ranking.experts[lane()];
    __syncwarp();
    shared().routed.release(0);
    routed_place_.advance();
  }

  // What a phase reads besides the ring and the exchange. Constants are the same for every SM, so a few ask for them.
  __device__ void call_to_l2(const Phase& phase) const {
    if (phase.kind == Kind::kScan) return call_to_l2(shared().scans[phase.width]);
    if (phase.kind != Kind::kProduct) {
      const uint32_t bytes = phase.kind == Kind::kRoute ? padded(phase.width) * 4 : phase.chunks * kChunk * 4;
      if (phase.constants != nullptr && lane() == 0 && blockIdx.x % 16 == 0) prefetch_l2(phase.constants, bytes);
      return;
    }
    if (phase.top_k > 0 && lane() == 0 && blockIdx.x % 16 == 0)
      prefetch_l2(phase.scales, phase.width * 4 / 16 * 16 + 16);
  }

  __device__ static void call_to_l2(const Scan& op) {
    const BatchRun& run = shared().run;
    const uint32_t values = op.scan.head_dim * op.scan.state_size;
    if (blockIdx.x >= op.scan.heads) return;
    if (lane() == 0) prefetch_l2(op.scan.state.row(run.lane) + blockIdx.x * values, values * 4);
    if (blockIdx.x % 16 != 0) return;
    if (lane() == 1) prefetch_l2(op.conv.taps, op.conv.channels * kConvTaps * 4);
    if (lane() == 2) prefetch_l2(op.conv.bias, padded(op.conv.ring.width) * 4);
    if (lane() == 3) prefetch_l2(op.conv.decay_rate, padded(op.scan.heads) * 4);
    if (lane() == 4) prefetch_l2(op.scan.skip, padded(op.scan.heads) * 4);
    const uint32_t age = lane() - 4;
    if (age - 1 < min(run.position, run.replay_rows + kConvTaps - 1)) {
      prefetch_l2(op.conv.ring.at(run.lane, run.position - age), op.conv.ring.stride * 4);
    }
  }

  // A lane fetches for the warp of its number.
  __device__ void fetch(const Phase& phase) {
    const Portion portion = phase.portion;
    const uint32_t bytes_each = fused_chunk_bytes(phase.format);
    const uint32_t in_span = phase.span() - 1;
    const uint32_t units = portion.tiles * phase.slices;
#pragma unroll 1
    for (uint32_t first = 0; first < units; first += portion.round_units) {
      const Unit unit(phase, Divisor(phase.slices), first, lane());
      const bool second = unit.tile >= portion.first_rank_tiles;
      const uint32_t rank = portion.first_rank + (second ? 1 : 0);
      const uint32_t expert = __shfl_sync(kWholeWarp, chosen_, rank);
      const uint32_t number = (phase.top_k > 0 ? expert - rank : 0) * phase.tiles + portion.first_tile + unit.tile;
      const std::byte* tile =
          static_cast<const std::byte*>(phase.constants) + size_t{number} * (phase.chunks * bytes_each);
      // On their way down, the experts each have an input of their own.
      const uint32_t input = shared_address(shared().input + phase.input_place()) +
                             (second && !phase.gathers ? 2 * kChunk * phase.chunks : 0);
      const uint32_t sums = shared_address(shared().units()) + (first + lane()) * phase.unit_bytes();
#pragma unroll 1
      for (uint32_t piece = 0; piece < portion.pieces; ++piece, place_.advance(layout_.stages)) {
        const uint32_t begin = unit.begin + piece * portion.piece_chunks;
        const uint32_t end = max(min(begin + portion.piece_chunks, unit.end), begin);
        const uint32_t origin = begin & ~in_span;
        const uint32_t bytes = begin < end ? (((end + in_span) & ~in_span) - origin) * bytes_each : 0;
        const uint32_t all_bytes = __reduce_add_sync(kWholeWarp, bytes);
        const bool ends_round = piece + 1 == portion.pieces;
        std::byte* to = shared().stage(layout_, place_.stage) + lane() * portion.pitch;
        Barrier& full = shared().ring.claim(place_);
        if (lane() < kWarps) {
          shared().pieces[place_.stage][lane()] = {
              shared_address(to),      input + 2 * kChunk * origin, ends_round && unit.begin < unit.end ? sums : 0,
              uint8_t(begin - origin), uint8_t(end - origin),       ends_round && first + portion.round_units >= units};
        }
        __syncwarp();
        if (lane() == 0) full.arrive_expecting(all_bytes);
        if (bytes > 0) load_bytes<true>(to, tile + origin * bytes_each, bytes, full);
      }
    }
  }

  const Layout& layout_;
  Ring::Place place_;
  StageRing<1>::Place routed_place_;
  uint32_t chosen_ = 0;  // the choice of this lane's number
};

}  // namespace tf::sdk::fused
