// Each weight format as a policy of the product kernels:
//
//   codes_at         where a chunk's kLoads runs of 512 bytes start, of which each thread owns 16
//   scales_at        where a thread's 4 bytes of scales are, if kScaled
//   pack_row         writes one of a Share's rows from the checkpoint's layout
//   Row(share, r, t) row r of a Share, ready to unpack; `t` is the format's Table in shared memory
//   Row::run(i)      columns 8i to 8i + 7 as bf16, each rounded at most once
//   kUnit            what sums must be multiplied by
#pragma once

#include "sdk/cuda/kernel.cuh"
#include "sdk/formats/iq2_grid.h"
#include "sdk/formats/packed.h"

namespace tf::sdk::cuda {

__device__ inline uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

__device__ inline float half_of(uint32_t pair, int index) {
  return __half2float(__ushort_as_half(static_cast<uint16_t>(pair >> (16 * index))));
}

// Stored blocks are only 2-byte aligned.
__device__ inline uint32_t stored16(const std::byte* address) { return *reinterpret_cast<const uint16_t*>(address); }
__device__ inline uint32_t stored32(const std::byte* address) {
  return stored16(address) | stored16(address + 2) << 16;
}

// Which 32 values pack_row is to move, and where to.
struct PackPlace {
  uint32_t row;
  uint32_t column;
  std::byte* tile;
  uint32_t chunk;
  uint32_t lane;
};

struct NoTable {
  __device__ void fill() {}
};

// What one thread holds of one chunk: 32 columns of two rows.
template <int kLoads>
struct ChunkShare {
  uint4 codes[kLoads];
  uint32_t scales;
};

// The first half of a thread's codes and scales is its first row's.
template <Format kFormat, int kCodeLoads, bool kHasScales>
struct PlainChunks {
  static constexpr int kLoads = kCodeLoads;
  static constexpr bool kScaled = kHasScales;
  static constexpr uint32_t kBytes = chunk_bytes(kFormat);
  static_assert(kBytes == kLoads * 512 + (kScaled ? 128 : 0));
  using Table = NoTable;
  using Share = ChunkShare<kLoads>;

  __device__ static uint32_t codes_at(uint32_t chunk) { return chunk * kBytes; }
  __device__ static uint32_t scales_at(uint32_t chunk, uint32_t lane) {
    return chunk * kBytes + kLoads * 512 + lane * 4;
  }

  __device__ static uint32_t& code_word(const PackPlace& at, uint32_t index) {
    const uint32_t load = at.row % 2 * (kLoads / 2) + index / 4;
    return reinterpret_cast<uint32_t*>(at.tile + codes_at(at.chunk) + load * 512 + at.lane * 16)[index % 4];
  }

  __device__ static uint16_t& scale_bits(const PackPlace& at) {
    return reinterpret_cast<uint16_t*>(at.tile + scales_at(at.chunk, at.lane))[at.row % 2];
  }
};

struct Bf16Weights : PlainChunks<Format::kBF16, 8, false> {
  static constexpr float kUnit = 1;

  struct Row {
    const uint4* codes;
    __device__ Row(const Share& share, int row, const Table&) : codes(share.codes + 4 * row) {}
    __device__ uint4 run(int index) const { return codes[index]; }
  };

  __device__ static void pack_row(const StoredRows& stored, const PackPlace& at) {
    const std::byte* row = stored.data + size_t{at.row} * stored.row_bytes;
    const auto value = [&](uint32_t column) {
      if (at.row >= stored.rows || column >= stored.cols) return 0.0F;
      if (stored.format == Format::kF32) return __uint_as_float(stored32(row + 4 * column));
      const uint32_t bits = stored16(row + 2 * column);
      return stored.format == Format::kF16 ? half_of(bits, 0) : __uint_as_float(bits << 16);
    };
    for (uint32_t pair = 0; pair < 16; ++pair) {
      code_word(at, pair) = pack_bf16(value(at.column + 2 * pair), value(at.column + 2 * pair + 1));
    }
  }
};

// Bytes are kept as q + 128.
struct Q8Weights : PlainChunks<Format::kQ8_0, 4, true> {
  static constexpr float kUnit = 1;

  struct Row {
    const uint4* codes;
    float scale;
    float offset;

    __device__ Row(const Share& share, int row, const Table&)
        : codes(share.codes + 2 * row), scale(half_of(share.scales, row)), offset(-32896.0F * scale) {}

    // A byte dropped into the float 2^15 reads 2^15 + 128 + q; the offset is exact, and so is the FMA's result.
    __device__ uint32_t pair(uint32_t bytes, int first) const {
      const auto value = [&](int index) {
        return fmaf(__uint_as_float(permute_bytes(bytes, 0x47000000U, 0x7404U | index << 4)), scale, offset);
      };
      return pack_bf16(value(first), value(first + 1));
    }

    __device__ uint4 run(int index) const {
      const uint32_t low = word(codes[index / 2], index % 2 * 2);
      const uint32_t high = word(codes[index / 2], index % 2 * 2 + 1);
      return make_uint4(pair(low, 0), pair(low, 2), pair(high, 0), pair(high, 2));
    }
  };

  __device__ static void pack_row(const StoredRows& stored, const PackPlace& at) {
    const bool present = at.row < stored.rows && at.column < stored.cols;
    const std::byte* block = stored.data + size_t{at.row} * stored.row_bytes + at.column / 32 * 34;
    scale_bits(at) = present ? stored16(block) : 0;
    for (uint32_t i = 0; i < 8; ++i) code_word(at, i) = (present ? stored32(block + 2 + 4 * i) : 0) ^ 0x80808080U;
  }
};

// An E2M1 code moved to bits 15 and 8 to 6 of a bf16 reads as its value times 2^-126. A word holds four pairs of codes,
// one of each pair in each half, placed so that few shifts get them there. A scale's sign is moved into its codes.
struct Nvfp4Weights : PlainChunks<Format::kNVFP4, 2, true> {
  static constexpr float kUnit = 256;  // scales are applied times 2^118, as 2^126 would overflow

  __device__ static uint32_t multiply(uint32_t a, uint32_t b) {
    const __nv_bfloat162 product =
        __hmul2(reinterpret_cast<const __nv_bfloat162&>(a), reinterpret_cast<const __nv_bfloat162&>(b));
    return reinterpret_cast<const uint32_t&>(product);
  }

  struct Row {
    uint4 codes;
    uint32_t scales;  // two bf16, each for 16 columns

    __device__ Row(const Share& share, int row, const Table&) : codes(share.codes[row]) {
      constexpr uint32_t kTwoTo119 = 0x7B007B00U;
      // E4M3 bits, moved up by 4, read as the value times 2^-120.
      const uint32_t tiny = permute_bytes(share.scales, 0, row == 0 ? 0x4140U : 0x4342U) << 4;
      scales = multiply(multiply(tiny, kTwoTo119), kTwoTo119);
    }

    __device__ uint4 run(int index) const {
      constexpr uint32_t kSign = 0x80008000U;
      constexpr uint32_t kSize = 0x01C001C0U;
      const uint32_t bits = word(codes, index);
      const uint32_t scale = permute_bytes(scales, 0, index < 2 ? 0x1010U : 0x3232U);
      return make_uint4(multiply(bits & (kSign | kSize), scale), multiply(bits << 3 & (kSign | kSize), scale),
                        multiply((bits << 2 & kSign) | (bits << 6 & kSize), scale),
                        multiply((bits << 1 & kSign) | (bits >> 3 & kSize), scale));
    }
  };

  __device__ static void pack_row(const StoredRows& stored, const PackPlace& at) {
    constexpr int kSignBit[4] = {15, 12, 13, 14};
    constexpr int kSizeBit[4] = {6, 3, 0, 9};
    uint32_t scales = 0;
    for (uint32_t run = 0; run < 4; ++run) {
      const uint32_t column = at.column + 8 * run;
      uint32_t bits = 0;
      if (at.row < stored.rows && column < stored.cols) {
        const auto scale =
            static_cast<uint32_t>(stored.block_scales[size_t{at.row} * (stored.cols / 16) + column / 16]);
        scales |= (scale & 0x7F) << (run / 2 * 8);
        const uint32_t nibbles = stored32(stored.data + size_t{at.row} * stored.row_bytes + column / 2);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const uint32_t code = nibbles >> (4 * i) & 15;
          bits |= ((code >> 3 ^ scale >> 7) << kSignBit[i / 2] | (code & 7) << kSizeBit[i / 2]) << (i % 2 * 16);
        }
      }
      code_word(at, run) = bits;
    }
    scale_bits(at) = scales;
  }
};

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

// Two chunks, then the 16 rows' fp16 block scales. A row's 32 values take a word of grid indices and a word of signs:
// value 2j + e of run l has bit 16e + 15 - 4j - l. Each run has an even count of negatives, so the XOR of the word's
// nibbles is zero, which leaves room to XOR the 4-bit scale into the lowest one.
struct Iq2Weights {
  static constexpr float kUnit = 1;
  static constexpr int kLoads = 1;
  static constexpr bool kScaled = true;
  static constexpr uint32_t kBytes = chunk_bytes(Format::kIQ2_XXS);
  using Share = ChunkShare<kLoads>;

  struct Table {
    uint2 selectors[256];
    __device__ void fill() {
      for (uint32_t i = threadIdx.x; i < 256; i += blockDim.x) selectors[i] = kIq2Selectors.of_row[i];
      __syncthreads();
    }
  };

  __device__ static uint32_t codes_at(uint32_t chunk) { return chunk / 2 * (2 * kBytes) + chunk % 2 * 512; }
  __device__ static uint32_t scales_at(uint32_t chunk, uint32_t lane) {
    return chunk / 2 * (2 * kBytes) + 1024 + lane / 4 * 4;
  }

  struct Row {
    const Table& table;
    uint32_t indices;
    uint32_t signs;
    uint32_t small_sizes;
    uint32_t large_size;

    __device__ Row(const Share& share, int row, const Table& shared)
        : table(shared), indices(word(share.codes[0], 2 * row)), signs(word(share.codes[0], 2 * row + 1)) {
      uint32_t folded = signs ^ signs >> 16;
      folded ^= folded >> 8;
      const uint32_t step = (folded ^ folded >> 4) & 15;
      signs ^= step;
      const float steps = __uint_as_float(0x42000000U | step << 18) - 31.5F;  // step + 0.5
      const float scale = half_of(share.scales, row) * steps;
      small_sizes = pack_bf16(scale * 2.0F, scale * 6.25F);
      large_size = pack_bf16(scale * 10.75F, 0);
    }

    __device__ uint4 run(int index) const {
      const uint2 selectors = table.selectors[permute_bytes(indices, 0, 0x4440U | index)];
      const auto pair = [&](uint32_t selector, int j) {
        return permute_bytes(small_sizes, large_size, selector) ^ (signs << (4 * j + index) & 0x80008000U);
      };
      return make_uint4(pair(selectors.x, 0), pair(selectors.x >> 16, 1), pair(selectors.y, 2),
                        pair(selectors.y >> 16, 3));
    }
  };

  __device__ static void pack_row(const StoredRows& stored, const PackPlace& at) {
    const bool present = at.row < stored.rows;
    const std::byte* block = stored.data + size_t{at.row} * stored.row_bytes + at.column / 256 * 66;
    const std::byte* part = block + 2 + at.column % 256 / 32 * 8;
    const uint32_t stored_signs = present ? stored32(part + 4) : 0;
    uint32_t signs = stored_signs >> 28;
    for (int run = 0; run < 4; ++run) {
      const uint32_t seven = stored_signs >> (7 * run) & 127;
      const uint32_t eight = seven | (__popc(seven) & 1) << 7;
      for (int i = 0; i < 8; ++i) signs ^= (eight >> i & 1) << (i % 2 * 16 + 15 - i / 2 * 4 - run);
    }
    reinterpret_cast<uint2*>(at.tile + codes_at(at.chunk) + at.lane * 16)[at.row % 2] =
        make_uint2(present ? stored32(part) : 0, signs);
    if (at.column % 256 == 0) {
      reinterpret_cast<uint16_t*>(at.tile + scales_at(at.chunk, at.lane))[at.row % 2] = present ? stored16(block) : 0;
    }
  }
};

template <typename Weights>
__device__ inline typename Weights::Share load_share(const std::byte* tile, uint32_t chunk, uint32_t lane) {
  typename Weights::Share share;
#pragma unroll
  for (int i = 0; i < Weights::kLoads; ++i) {
    share.codes[i] = load_weights16(tile + Weights::codes_at(chunk) + i * 512 + lane * 16);
  }
  share.scales = Weights::kScaled ? load_weights4(tile + Weights::scales_at(chunk, lane)) : 0;
  return share;
}

// A warp's Shares of one chunk on their way through shared memory. Each thread reads only what it copied.
template <typename Weights>
struct StagedChunk {
  uint4 codes[Weights::kLoads][32];
  uint32_t scales[32];

  __device__ void fetch(const std::byte* tile, uint32_t chunk, uint32_t lane) {
#pragma unroll
    for (int i = 0; i < Weights::kLoads; ++i) {
      copy_async(&codes[i][lane], tile + Weights::codes_at(chunk) + i * 512 + lane * 16);
    }
    if (Weights::kScaled) copy_word_async(&scales[lane], tile + Weights::scales_at(chunk, lane));
  }

  __device__ typename Weights::Share share(uint32_t lane) const {
    typename Weights::Share own;
#pragma unroll
    for (int i = 0; i < Weights::kLoads; ++i) own.codes[i] = codes[i][lane];
    own.scales = Weights::kScaled ? scales[lane] : 0;
    return own;
  }
};

// Calls `use` with a value of the format's policy type.
template <typename Use>
void with_policy(Format format, Use use) {
  switch (packed_format(format)) {
    case Format::kQ8_0:
      return use(Q8Weights{});
    case Format::kNVFP4:
      return use(Nvfp4Weights{});
    case Format::kIQ2_XXS:
      return use(Iq2Weights{});
    default:
      return use(Bf16Weights{});
  }
}

}  // namespace tf::sdk::cuda
