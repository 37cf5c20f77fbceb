#pragma once

#include "sdk/formats/cuda/chunks.cuh"
#include "sdk/formats/iq2_grid.h"

namespace tf::sdk::cuda {

// For each grid row, the byte selectors that pick its four pairs out of the three bf16 sizes.
struct Iq2Selectors {
  uint2 of_row[256];
};

constexpr Iq2Selectors make_iq2_selectors() {
  Iq2Selectors selectors{};
  for (size_t row = 0; row < 256; ++row) {
    for (uint32_t i = 0; i < 8; ++i) {
      const uint32_t size = kIq2Grid[row] >> (2 * i) & 3U;
      (i < 4 ? selectors.of_row[row].x : selectors.of_row[row].y) |= (0x10U + 0x22U * size) << (i % 4 * 8);
    }
  }
  return selectors;
}

static __device__ const Iq2Selectors kIq2Selectors = make_iq2_selectors();

// Two chunks, then the 16 rows' fp16 block scales. A row has four groups of 32 values in a chunk, each with a 4-bit
// scale, and thread t of its four holds run t of every group: that is how an integer mma takes them. They are a word of
// grid indices and a word of signs, in which value 2j + e of group g has bit 16e + 15 - 4j - g. Each run has an even
// count of negatives, so the XOR of the word's nibbles is zero, which leaves room to XOR group t's scale into the
// highest one.
struct Iq2Weights {
  static constexpr float kUnit = 1;
  static constexpr int kLoads = 1;
  static constexpr int kWords = 1;
  static constexpr bool kEveryTile = true;
  static constexpr uint32_t kBytes = chunk_bytes(Format::kIQ2_XXS);
  using Share = ChunkShare<kLoads, kWords>;

  struct Table {
    uint2 selectors[256];
    __device__ void fill() {
      for (uint32_t i = threadIdx.x; i < 256; i += blockDim.x) selectors[i] = kIq2Selectors.of_row[i];
      __syncthreads();
    }
  };

  __device__ static uint32_t codes_at(uint32_t chunk) { return chunk / 2 * (2 * kBytes) + chunk % 2 * 512; }
  __device__ static uint32_t word_at(uint32_t chunk, uint32_t lane, int /*index*/) {
    return chunk / 2 * (2 * kBytes) + 1024 + lane / 4 * 4;
  }

  // By a whole warp. Thread t unpacks group t, whose runs it gets from its neighbours.
  struct Row {
    uint32_t table;
    uint32_t indices;
    uint32_t signs;
    uint32_t small_sizes;
    uint32_t large_size;

    __device__ Row(const Share& share, int row, const Table& shared)
        : table(shared_address(shared.selectors)),
          indices(word(share.codes[0], 2 * row)),
          signs(word(share.codes[0], 2 * row + 1)) {
      const uint32_t threes = signs ^ signs << 4 ^ signs << 8;
      const uint32_t step = (threes ^ threes << 12 ^ threes << 24) & 0xF0000000U;
      signs ^= step;
      const float odd = __uint_as_float(__funnelshift_r(step, 0x42800000U >> 22, 10)) - 63;  // 2 * step + 1
      const float small = half_of(share.words[0], row) * odd;
      small_sizes = pack_bf16(small, small * 3.125F);
      large_size = pack_bf16(small * 5.375F, 0);
    }

    // The logic unit is the limit, so dot products pick the bytes and halves, and products shift.
    __device__ uint4 run(int index) const {
      const uint32_t group = threadIdx.x % 4;
      uint2 selectors;
      asm("ld.shared.v2.u32 {%0,%1}, [%2];"
          : "=r"(selectors.x), "=r"(selectors.y)
          : "r"(__dp4a(__shfl_sync(kWholeWarp, indices, index, 4), 8U << 8 * group, table)));
      const uint32_t own_signs = __shfl_sync(kWholeWarp, signs, index, 4) << group;
      const auto upper = [](uint32_t halves) { return __dp2a_lo(halves, 0x100U, 0U); };
      const auto pair = [&](uint32_t selector, int j) {
        return permute_bytes(small_sizes, large_size, selector) ^ (own_signs << 4 * j & 0x80008000U);
      };
      return make_uint4(pair(selectors.x, 0), pair(upper(selectors.x), 1), pair(selectors.y, 2),
                        pair(upper(selectors.y), 3));
    }
  };

  __device__ static void pack_row(const StoredRows& stored, const PackPlace& at) {
    const bool present = at.row < stored.rows;
    const std::byte* block = stored.data + size_t{at.row} * stored.row_bytes + at.column / 256 * 66;
    const uint32_t run = at.lane % 4;
    uint2 words{};
    for (uint32_t group = 0; present && group < 4; ++group) {
      const std::byte* part = block + 2 + (at.chunk % 2 * 4 + group) * 8;
      const uint32_t stored_signs = stored32(part + 4);
      const uint32_t seven = stored_signs >> (7 * run) & 127;
      const uint32_t eight = seven | (__popc(seven) & 1) << 7;
      words.x |= stored8(part + run) << 8 * group;
      if (group == run) words.y ^= stored_signs & 0xF0000000U;
      for (int i = 0; i < 8; ++i) words.y ^= (eight >> i & 1) << (i % 2 * 16 + 15 - i / 2 * 4 - group);
    }
    reinterpret_cast<uint2*>(at.tile + codes_at(at.chunk) + at.lane * 16)[at.row % 2] = words;
    if (at.column % 256 == 0) {
      reinterpret_cast<uint16_t*>(at.tile + word_at(at.chunk, at.lane, 0))[at.row % 2] = present ? stored16(block) : 0;
    }
  }
};

}  // namespace tf::sdk::cuda
