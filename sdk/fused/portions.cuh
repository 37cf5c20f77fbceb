// How the fused kernel's SMs share its products. Each works out its own part as a launch starts.
#pragma once

#include "sdk/fused/memory.cuh"

namespace tf::sdk::fused {

// `first_sm` takes the first tiles.
__device__ inline Portion portion_of(const Phase& phase, uint32_t first_sm, const Layout& layout) {
  const uint32_t most = phase.most_tiles(gridDim.x);
  const uint32_t first = min((blockIdx.x + gridDim.x - first_sm) % gridDim.x * most, phase.all_tiles());
  const uint32_t tiles = min(most, phase.all_tiles() - first);
  const uint32_t chunk_bytes = fused_chunk_bytes(phase.format);
  const uint32_t span_bytes = phase.span() * chunk_bytes;
  const bool is_even = phase.chunks % (phase.slices * phase.span()) == 0;
  // A unit that starts inside a span may reach into one more.
  const uint32_t spans =
      divide_up(divide_up(phase.chunks, phase.slices) + (is_even ? 0 : phase.span() - 1), phase.span());
  const uint32_t units = max(tiles * phase.slices, 1U);
  const uint32_t most_units = min(kWarps - (phase.asides > 0 ? kAsideWarps : 0), layout.stage_bytes / span_bytes);
  const uint32_t even_units = divide_up(units, divide_up(units, most_units));
  // A round lasts as long as the busiest of the SM's four schedulers takes.
  const uint32_t fours = divide_up(even_units, 4) * 4;
  const uint32_t round_units = fours <= min(most_units, units) ? fours : even_units;
  const bool goes_whole = round_units * spans * span_bytes <= layout.whole_bytes;
  const uint32_t pieces = goes_whole ? 1 : divide_up(spans, layout.stage_bytes / round_units / span_bytes);
  return {.by_slices = Divisor::by(phase.slices).reciprocal,
          .first_tile = uint16_t(first),
          .chunk_bytes = uint16_t(chunk_bytes),
          .piece_chunks = uint16_t(divide_up(spans, pieces) * phase.span()),
          .stages = uint16_t(tiles > 0 ? divide_up(units, round_units) * pieces : 0),
          .tiles = uint8_t(tiles),
          .first_rank = uint8_t(first / phase.tiles),
          .first_rank_tiles = uint8_t(min(tiles, phase.tiles - first % phase.tiles)),
          .round_units = uint8_t(round_units),
          .pieces = uint8_t(pieces),
          .is_even = is_even};
}

// Products that follow one another each start where the one before has ended, so that small ones run side by side.
// Those that add to the residual stream all start at the first, so each of its values is always the same thread's.
__device__ inline uint32_t first_sm_of(const Phase* product) {
  if (product->epilogue == Epilogue::kAdd) return 0;
  uint32_t first_sm = 0;
  for (const Phase* earlier = product - 1; earlier->kind == Kind::kProduct; --earlier) {
    first_sm += divide_up(earlier->all_tiles(), earlier->most_tiles(gridDim.x));
  }
  return first_sm % gridDim.x;
}

// What one of the list's phases is for this SM.
__device__ inline Phase share_out(const Phase& listed, const Layout& layout) {
  Phase phase = listed;
  if (phase.kind != Kind::kProduct && phase.kind != Kind::kPairs) return phase;
  const Phase& product = *(&listed + (phase.kind == Kind::kPairs ? phase.tiles : 0));
  const Portion portion = portion_of(product, first_sm_of(&product), layout);
  if (phase.kind == Kind::kProduct) {
    phase.portion = portion;
    if (phase.top_k == 0) phase.factor = *phase.scales;
    return phase;
  }
  // Experts on their way down get the rows of the one or two that the SM has tiles of.
  const uint32_t row_runs = 16 * product.chunks;
  const bool by_rank = product.top_k > 0 && !product.gathers;
  phase.from += by_rank ? 4 * portion.first_rank * row_runs : 0;
  phase.width = portion.tiles == 0 ? 0 : by_rank && portion.tiles > portion.first_rank_tiles ? 2 * row_runs : row_runs;
  phase.place = product.place;
  phase.integers = product.integers;
  return phase;
}

// By a warp, after share_out(). Between two products that leave their sums in one place the warps always meet.
__device__ inline void list_own_products(uint32_t phase_count) {
  const uint32_t lanes_before = (1U << threadIdx.x) - 1;
  uint32_t summed = 0;
  uint32_t listed = 0;
  for (uint32_t index = threadIdx.x; index < divide_up(phase_count, 32) * 32; index += 32) {
    const bool sums = index < phase_count && shared().phases[index].portion.tiles > 0;
    const bool lists = sums || (index < phase_count && shared().phases[index].gathers);
    const uint32_t summing = __ballot_sync(kWholeWarp, sums);
    const uint32_t listing = __ballot_sync(kWholeWarp, lists);
    if (sums) shared().phases[index].second_sums = (summed + __popc(summing & lanes_before)) % 2 != 0;
    if (lists) shared().fetched[listed + __popc(listing & lanes_before)] = index;
    summed += __popc(summing);
    listed += __popc(listing);
  }
  if (threadIdx.x == 0) shared().fetched_count = listed;
}

}  // namespace tf::sdk::fused
