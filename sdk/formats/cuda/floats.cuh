// The formats whose codes are small floats.
#pragma once

#include "sdk/formats/cuda/chunks.cuh"

namespace tf::sdk::cuda {

struct Bf16Weights : PlainChunks<Format::kBF16, 8, 0> {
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

// E4M3's bits at 15 and 10 to 4 of a bf16 read as its value times 2^-120. A word has its first pair there. The second
// fills the gaps: its sign and low four bits lie 4 below their places, and its other three 4 above.
template <Format kFormat, int kCommonWords>
struct E4m3Weights : PlainChunks<kFormat, 4, 0, kCommonWords> {
  using Chunks = PlainChunks<kFormat, 4, 0, kCommonWords>;

  struct Row {
    const uint4* codes;
    __device__ Row(const typename Chunks::Share& share, int row, const NoTable&) : codes(share.codes + 2 * row) {}

    __device__ static uint2 pairs(uint32_t bits) {
      constexpr uint32_t kTwoTo120 = 0x7B807B80U;
      return {multiply_bf16(bits & 0x87F087F0U, kTwoTo120),
              multiply_bf16((bits << 4 & 0x80F080F0U) | (bits >> 4 & 0x07000700U), kTwoTo120)};
    }

    __device__ uint4 run(int index) const {
      const uint2 low = pairs(word(codes[index / 2], index % 2 * 2));
      const uint2 high = pairs(word(codes[index / 2], index % 2 * 2 + 1));
      return make_uint4(low.x, low.y, high.x, high.y);
    }
  };

  __device__ static void pack_row(const StoredRows& stored, const PackPlace& at) {
    const auto placed = [&](uint32_t column) {
      const bool present = at.row < stored.rows && column < stored.cols;
      const uint32_t code = present ? stored8(stored.data + size_t{at.row} * stored.row_bytes + column) : 0;
      return ((code & 0x80) << 8 | (code & 0x7F) << 4) << (column % 2 * 16);
    };
    for (uint32_t i = 0; i < 8; ++i) {
      const uint32_t column = at.column + 4 * i;
      const uint32_t second = placed(column + 2) | placed(column + 3);
      Chunks::code_word(at, i) =
          placed(column) | placed(column + 1) | (second & 0x80F080F0U) >> 4 | (second & 0x07000700U) << 4;
    }
  }
};

struct Fp8Weights : E4m3Weights<Format::kFP8, 0> {};

// FP8's codes, then each row's F32 scale for the chunk.
struct BlockFp8Weights : E4m3Weights<Format::kBlockFP8, 2> {
  static_assert(kFp8BlockSize == kChunk);
  static constexpr bool kEveryTile = false;

  struct Row {
    E4m3Weights::Row unscaled;
    uint32_t scale_bits;

    __device__ Row(const Share& share, int row, const Table& table)
        : unscaled(share, row, table), scale_bits(share.words[row]) {}

    __device__ uint4 run(int index) const {
      const float scale = __uint_as_float(scale_bits);
      const auto scaled = [&](uint32_t pair) {
        return pack_bf16(__uint_as_float(pair << 16) * scale, __uint_as_float(pair & 0xFFFF0000U) * scale);
      };
      const uint4 pairs = unscaled.run(index);
      return make_uint4(scaled(pairs.x), scaled(pairs.y), scaled(pairs.z), scaled(pairs.w));
    }
  };

  __device__ static void pack_row(const StoredRows& stored, const PackPlace& at) {
    E4m3Weights::pack_row(stored, at);
    if (at.lane % 4 != 0) return;
    uint32_t scale = 0;
    const size_t index = size_t{at.row} * divide_up(stored.cols, kChunk) + at.chunk;
    if (at.row < stored.rows) memcpy(&scale, stored.block_scales + index * sizeof(scale), sizeof(scale));
    whole_word(at, at.row % 2) = scale;
  }
};

// An E2M1 code moved to bits 15 and 8 to 6 of a bf16 reads as its value times 2^-126. A word holds four pairs of codes,
// placed so that a turn of the word gets three there and a product the fourth. A scale's sign is moved into its codes.
struct Nvfp4Weights : PlainChunks<Format::kNVFP4, 2, 1> {
  static constexpr float kUnit = 256;  // scales are applied times 2^118, as 2^126 would overflow

  struct Row {
    uint4 codes;
    uint32_t scales;  // two bf16, each for 16 columns

    __device__ Row(const Share& share, int row, const Table&) : codes(share.codes[row]) {
      constexpr uint32_t kTwoTo119 = 0x7B007B00U;
      // E4M3 bits, moved up by 4, read as the value times 2^-120.
      const uint32_t tiny = permute_bytes(share.words[0], 0, row == 0 ? 0x4140U : 0x4342U) << 4;
      scales = multiply_bf16(multiply_bf16(tiny, kTwoTo119), kTwoTo119);
    }

    __device__ uint4 run(int index) const {
      const uint32_t bits = word(codes, index);
      const auto& both = reinterpret_cast<const __nv_bfloat162&>(scales);
      const __nv_bfloat162 scale = index < 2 ? __low2bfloat162(both) : __high2bfloat162(both);
      const auto pair = [&](uint32_t moved) {
        return multiply_bf16(moved & 0x81C081C0U, reinterpret_cast<const uint32_t&>(scale));
      };
      return make_uint4(pair(bits), pair(__funnelshift_r(bits, bits, 3)), pair(__funnelshift_r(bits, bits, 6)),
                        pair((bits & 0x001B001BU) * 0x1084U));
    }
  };

  struct StoredRun {
    uint32_t scale = 0;
    uint32_t codes = 0;  // 8 nibbles, in the order of their columns
  };

  __device__ static StoredRun stored_run(const StoredRows& stored, uint32_t row, uint32_t column) {
    if (row >= stored.rows || column >= stored.cols) return {};
    const std::byte* start = stored.data + size_t{row} * stored.row_bytes;
    if (stored.format == Format::kNVFP4) {
      return {stored8(stored.block_scales + size_t{row} * (stored.cols / 16) + column / 16),
              stored32(start + column / 2)};
    }
    // GGUF: 4 unsigned scales, then 8 bytes for each, with columns 0 to 7 in the low nibbles and 8 to 15 in the high.
    const std::byte* block = start + column / 64 * 36;
    const uint32_t part = column % 64 / 16;
    const uint32_t scale = stored8(block + part);
    StoredRun run{scale == 0x7F ? 0 : scale & 0x7F};
    for (int i = 0; i < 8; ++i) run.codes |= (stored8(block + 4 + 8 * part + i) >> (column % 16 / 2) & 15) << (4 * i);
    return run;
  }

  __device__ static void pack_row(const StoredRows& stored, const PackPlace& at) {
    constexpr int kPlaces[4][4] = {{6, 7, 8, 15}, {9, 10, 11, 18}, {12, 13, 14, 21}, {4, 0, 1, 3}};
    uint32_t scales = 0;
    for (uint32_t run = 0; run < 4; ++run) {
      const auto [scale, codes] = stored_run(stored, at.row, at.column + 8 * run);
      scales |= (scale & 0x7F) << (run / 2 * 8);
      uint32_t bits = 0;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const uint32_t code = (codes >> (4 * i) & 15) ^ (scale >> 7 << 3);
#pragma unroll
        for (int bit = 0; bit < 4; ++bit) bits |= (code >> bit & 1) << (kPlaces[i / 2][bit] + i % 2 * 16) % 32;
      }
      code_word(at, run) = bits;
    }
    half_word(at) = scales;
  }
};

}  // namespace tf::sdk::cuda
