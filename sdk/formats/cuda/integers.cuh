// ggml's formats of scaled integers.
#pragma once

#include "sdk/formats/cuda/chunks.cuh"

namespace tf::sdk::cuda {

// 2^15 plus one of the four bytes, with no conversion.
__device__ inline float above_2_to_15(uint32_t bytes, int index) {
  return __uint_as_float(permute_bytes(bytes, 0x47000000U, 0x7404U | index << 4));
}

// The bytes of a table of 16 that the four low nibbles pick.
__device__ inline uint32_t look_up(uint32_t nibbles, uint4 table) {
  return permute_bytes(permute_bytes(table.x, table.y, nibbles & 0x7777),
                       permute_bytes(table.z, table.w, nibbles & 0x7777), 0x3210 | (nibbles & 0x8888) >> 1);
}

// step * (byte - zero) + offset as bf16, for the eight bytes of two words.
__device__ inline uint4 scaled_run(uint32_t low, uint32_t upper, int zero, float step, float offset) {
  const auto pair = [&](uint32_t bytes, int first) {
    const auto value = [&](int i) { return fmaf(above_2_to_15(bytes, i) - (32768 + zero), step, offset); };
    return pack_bf16(value(first), value(first + 1));
  };
  return make_uint4(pair(low, 0), pair(low, 2), pair(upper, 0), pair(upper, 2));
}

// Bytes are kept as q + 128.
struct Q8Weights : PlainChunks<Format::kQ8_0, 4, 1> {
  struct Row {
    const uint4* codes;
    float scale;
    float offset;

    __device__ Row(const Share& share, int row, const Table&)
        : codes(share.codes + 2 * row), scale(half_of(share.words[0], row)), offset(-32896.0F * scale) {}

    // The offset is exact, and so is the FMA's result.
    __device__ uint32_t pair(uint32_t bytes, int first) const {
      const auto value = [&](int index) { return fmaf(above_2_to_15(bytes, index), scale, offset); };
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
    half_word(at) = present ? stored16(block) : 0;
    for (uint32_t i = 0; i < 8; ++i) code_word(at, i) = (present ? stored32(block + 2 + 4 * i) : 0) ^ 0x80808080U;
  }
};

// What sets ggml's 4- to 6-bit formats apart. A value is scale * (code - zero) - minimum.
struct NibbleTraits {
  uint32_t block_values;
  uint32_t block_bytes;
  int high_bits;  // of a code, above its nibble
  int zero;
  int common_words;
};

__host__ __device__ constexpr NibbleTraits nibble_traits(Format format) {
  switch (format) {
    case Format::kQ4_0:
      return {32, 18, 0, 8, 0};
    case Format::kIQ4_NL:
      return {32, 18, 0, 128, 0};  // after its table
    case Format::kQ5_0:
      return {32, 22, 1, 16, 0};
    case Format::kQ4_K:
      return {256, 144, 0, 0, 2};
    case Format::kQ5_K:
      return {256, 176, 1, 0, 2};
    default:
      return {256, 210, 2, 32, 1};
  }
}

// A run's word has columns 0 to 3 in its low nibbles and 4 to 7 in its high ones (IQ4_NL: all in order). Word 0 has
// each row's fp16 scale, or in a K format its two integer factors. A word for each row and high bit follows, with
// column 4i + j at bit 8j + i. A K format's fp16 factors are common to a row.
template <Format kFormat>
struct NibbleWeights
    : PlainChunks<kFormat, 2, 1 + 2 * nibble_traits(kFormat).high_bits, nibble_traits(kFormat).common_words> {
  static constexpr int kHighBits = nibble_traits(kFormat).high_bits;
  static constexpr int kFirstCommon = 1 + 2 * kHighBits;
  static constexpr bool kHasMinimum = kFormat == Format::kQ4_K || kFormat == Format::kQ5_K;
  static constexpr bool kEveryTile = false;
  using Chunks = PlainChunks<kFormat, 2, kFirstCommon, nibble_traits(kFormat).common_words>;

  struct Row {
    uint4 codes;
    const uint32_t* high;
    float scales[2];  // for 16 columns each
    float minimum = 0;

    __device__ Row(const typename Chunks::Share& share, int row, const NoTable&)
        : codes(share.codes[row]), high(share.words + 1 + row * kHighBits) {
      const uint32_t factors = share.words[0] >> (16 * row);
      if constexpr (kHasMinimum) {
        scales[0] = scales[1] = half_of(share.words[kFirstCommon + row], 0) * static_cast<float>(factors & 255);
        minimum = half_of(share.words[kFirstCommon + row], 1) * static_cast<float>(factors >> 8 & 255);
      } else if constexpr (kFormat == Format::kQ6_K) {
        scales[0] = half_of(share.words[kFirstCommon], row) * static_cast<int8_t>(factors);
        scales[1] = half_of(share.words[kFirstCommon], row) * static_cast<int8_t>(factors >> 8);
      } else {
        scales[0] = scales[1] = half_of(factors, 0);
      }
    }

    // The codes of columns 4i to 4i + 3, a byte each.
    __device__ uint32_t quad(int i) const {
      if constexpr (kFormat == Format::kIQ4_NL) {  // the format's 16 values, plus 128
        return look_up(word(codes, i / 2) >> (i % 2 * 16),
                       make_uint4(0x3F2D1801U, 0x766A5D4FU, 0xA6998D81U, 0xF1D9C5B5U));
      } else {
        uint32_t bytes = word(codes, i / 2) >> (i % 2 * 4) & 0x0F0F0F0FU;
#pragma unroll
        for (int bit = 0; bit < kHighBits; ++bit) bytes |= (high[bit] >> i & 0x01010101U) << (4 + bit);
        return bytes;
      }
    }

    __device__ uint4 run(int index) const {
      return scaled_run(quad(2 * index), quad(2 * index + 1), nibble_traits(kFormat).zero, scales[index / 2], -minimum);
    }
  };

  // Code `i` of a block's group of 32 number `group`.
  __device__ static uint32_t stored_code(const std::byte* block, uint32_t group, uint32_t i) {
    const auto nibble = [&](uint32_t offset, uint32_t upper) { return stored8(block + offset) >> (4 * upper) & 15; };
    switch (kFormat) {
      case Format::kQ5_0:
        return nibble(6 + i % 16, i / 16) | (stored32(block + 2) >> i & 1) << 4;
      case Format::kQ4_K:
        return nibble(16 + group / 2 * 32 + i, group % 2);
      case Format::kQ5_K:
        return nibble(48 + group / 2 * 32 + i, group % 2) | (stored8(block + 16 + i) >> group & 1) << 4;
      case Format::kQ6_K:
        return nibble(group / 4 * 64 + group % 2 * 32 + i, group % 4 / 2) |
               (stored8(block + 128 + group / 4 * 32 + i) >> (group % 4 * 2) & 3) << 4;
      default:
        return nibble(2 + i % 16, i / 16);
    }
  }

  __device__ static uint32_t stored_factors(const std::byte* block, uint32_t group) {
    if (kFormat == Format::kQ6_K) return stored16(block + 192 + 2 * group);
    if (!kHasMinimum) return stored16(block);
    // Twelve bytes hold eight 6-bit scales and as many minima.
    const auto byte = [&](uint32_t i) { return stored8(block + 4 + i); };
    if (group < 4) return (byte(group) & 63) | (byte(group + 4) & 63) << 8;
    return (byte(group + 4) & 15) | byte(group - 4) >> 6 << 4 | (byte(group + 4) >> 4 | byte(group) >> 6 << 4) << 8;
  }

  __device__ static void pack_row(const StoredRows& stored, const PackPlace& at) {
    constexpr NibbleTraits kTraits = nibble_traits(kFormat);
    const bool present = at.row < stored.rows && at.column < stored.cols;
    const std::byte* block =
        stored.data + size_t{at.row} * stored.row_bytes + at.column / kTraits.block_values * kTraits.block_bytes;
    const uint32_t group = at.column % kTraits.block_values / 32;
    uint32_t high[2] = {};
    for (uint32_t run = 0; run < 4; ++run) {
      uint32_t nibbles = 0;
      for (uint32_t i = 0; i < 8; ++i) {
        const uint32_t code = present ? stored_code(block, group, 8 * run + i) : 0;
        nibbles |= (code & 15) << (kFormat == Format::kIQ4_NL ? 4 * i : i % 4 * 8 + i / 4 * 4);
        high[0] |= (code >> 4 & 1) << (i % 4 * 8 + 2 * run + i / 4);
        high[1] |= code >> 5 << (i % 4 * 8 + 2 * run + i / 4);
      }
      Chunks::code_word(at, run) = nibbles;
    }
#pragma unroll
    for (int bit = 0; bit < kHighBits; ++bit) Chunks::whole_word(at, 1 + at.row % 2 * kHighBits + bit) = high[bit];
    Chunks::half_word(at) = present ? stored_factors(block, group) : 0;
    if (at.lane % 4 != 0) return;
    if (kHasMinimum) Chunks::whole_word(at, kFirstCommon + at.row % 2) = present ? stored32(block) : 0;
    if (kFormat == Format::kQ6_K) Chunks::half_word(at, kFirstCommon) = present ? stored16(block + 208) : 0;
  }
};

}  // namespace tf::sdk::cuda
