// What the two GEMMs on Hopper's warpgroups share: the copy engine brings both operands to shared memory a chunk at a
// time, and weights are unpacked from there into the registers of a wgmma. That sums 16 columns exactly as an mma does.
#pragma once

#include <algorithm>

#include "sdk/cuda/hopper.cuh"
#include "sdk/ops/linear/tile.cuh"

namespace tf::sdk::cuda {

inline constexpr uint32_t kHalfChunkBytes = 128;  // of one row of activations: the width of wgmma's swizzle

// A box is half a chunk of `box_rows` rows.
inline CUtensorMap input_map(const Operand& input, uint32_t rows, uint32_t box_rows) {
  return tensor_map(input.data,
                    {{input.stride, sizeof(uint16_t), kChunk / 2}, {rows, input.stride * sizeof(uint16_t), box_rows}},
                    kHalfChunkBytes);
}

// For one of a run's two products, in a chunk of activations whose halves are `half_bytes` apart.
__device__ inline uint64_t input_descriptor(uint32_t chunk, uint32_t half_bytes, int run, int product) {
  return tile_descriptor<128>((chunk + run / 2 * half_bytes) / 16 + run % 2 * 4 + product * 2);
}

// A piece is what the copy engine brings of one tile for one chunk, or with kParts of 2 for half of one. One call
// brings many tiles' pieces: a call for each would take longer than their products.
template <typename Weights, uint32_t kParts = 1>
struct Pieces {
  static_assert(Weights::kWords <= 1 && (kParts == 1 || (kParts == 2 && Weights::kLoads == 8)));
  // Chunks that share their words travel together.
  static constexpr uint32_t kSpan = Weights::kBytes % 128 == 0 ? 1 : 2;
  static constexpr uint32_t kBytes = kSpan * Weights::kBytes / kParts;
  // A box's lines are at most 1 KiB long. BF16's hold the first or the last two runs of a thread's row.
  static constexpr uint32_t kLines = kBytes > 2048 ? 4 : 2;
  static constexpr uint32_t kLineWords = kBytes / kLines / 4;
  // A thread reads its Share again after so many runs, as a whole one would take too many registers.
  static constexpr int kRunsLoaded = Weights::kLoads == 8 ? 1 : Weights::kLoads == 4 ? 2 : 4;

  static CUtensorMap map(const Linear& linear, uint32_t box_tiles) {
    const PackedMatrix& weights = linear.weights;
    constexpr uint32_t kPitch = 4 * kLineWords * kParts;
    return tensor_map(weights.data,
                      {{kPitch / 4, 4, kLineWords},
                       {weights.tile_bytes() / kPitch, kPitch, kLines},
                       {weights.tiles() * std::max(linear.groups.experts, 1U), weights.tile_bytes(), box_tiles}},
                      0);
  }

  // `first_tile` counts through all experts'.
  __device__ static void fetch(std::byte* to, const CUtensorMap& map, uint32_t first_tile, uint32_t chunk,
                               uint32_t part, Barrier& landed) {
    load_box(to, map, landed, part * kLineWords, chunk / kSpan * kLines, first_tile);
  }
  // A round's weights are read once, and should not push its activations and partial sums out of L2.
  __device__ static void stream(std::byte* to, const CUtensorMap& map, uint32_t first_tile, uint32_t chunk,
                                Barrier& landed) {
    stream_box(to, map, landed, 0, chunk / kSpan * kLines, first_tile);
  }

  // From a piece's address plus 16 * lane, and plus word_at(lane). What goes unused is not loaded.
  __device__ static typename Weights::Share share(uint32_t codes, uint32_t word, uint32_t chunk) {
    constexpr int kRowLoads = (Weights::kLoads + 1) / 2;
    const auto* first = static_cast<const uint4*>(__cvta_shared_to_generic(codes + Weights::codes_at(chunk % kSpan)));
    typename Weights::Share own;
#pragma unroll
    for (int i = 0; i < Weights::kLoads; ++i)
      own.codes[i] = first[32 * (i / kRowLoads * (kRowLoads / kParts) + i % (kRowLoads / kParts))];
    own.words[0] = *static_cast<const uint32_t*>(__cvta_shared_to_generic(word));
    return own;
  }
  __device__ static uint32_t word_at(uint32_t lane) { return Weights::word_at(0, lane, 0); }

  // The weights of a run's two products. The compiler must not know that `zero` is.
  __device__ static __forceinline__ void unpack(const typename Weights::Share& share, int run,
                                                const typename Weights::Table& table, uint32_t zero,
                                                uint32_t (&parts)[2][4]) {
    const uint4 even = typename Weights::Row(share, 0, table).run(run);
    const uint4 odd = typename Weights::Row(share, 1, table).run(run);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      // ptxas 13.0 overwrites a running wgmma's registers when they are mere copies, as BF16's would be.
      parts[i / 4][i % 4] = word(i % 2 == 0 ? even : odd, i / 2) ^ (Weights::kLoads == 8 ? zero : 0);
    }
    pin(parts[0]);
    pin(parts[1]);
  }
};

}  // namespace tf::sdk::cuda
