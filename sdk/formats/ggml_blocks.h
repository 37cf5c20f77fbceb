// ggml's 4-, 5- and 6-bit blocks: how each one decodes, value by value.
// The readers of the GEMM kernels are held to these loops.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "sdk/formats/floats.h"
#include "sdk/formats/weights.h"

namespace tf::sdk::ggml {

#define TF_DECODER [[gnu::always_inline]] inline

TF_DECODER float half_at(const uint8_t* bytes) {
  return f16_to_float(static_cast<uint16_t>(bytes[0] | (bytes[1] << 8)));
}

// An F16 scale, then 16 bytes: byte j holds value j (low nibble) and j + 16. Codes are offset by 8.
struct Q4_0 {
  static constexpr Format kFormat = Format::kQ4_0;

  TF_DECODER static void decode(const uint8_t* __restrict block, float* __restrict out) {
    const float scale = half_at(block);
    for (size_t j = 0; j < 16; ++j) {
      out[j] = scale * static_cast<float>((block[2 + j] & 15) - 8);
      out[j + 16] = scale * static_cast<float>((block[2 + j] >> 4) - 8);
    }
  }
};

// An F16 scale, a word whose bit j is value j's fifth bit, then nibbles as in Q4_0. Codes are offset by 16.
struct Q5_0 {
  static constexpr Format kFormat = Format::kQ5_0;

  TF_DECODER static void decode(const uint8_t* __restrict block, float* __restrict out) {
    const float scale = half_at(block);
    const int fifths_low = block[2] | (block[3] << 8);
    const int fifths_high = block[4] | (block[5] << 8);
    for (int j = 0; j < 16; ++j) {
      out[j] = scale * static_cast<float>((block[6 + j] & 15) + 16 * ((fifths_low >> j) & 1) - 16);
      out[j + 16] = scale * static_cast<float>((block[6 + j] >> 4) + 16 * ((fifths_high >> j) & 1) - 16);
    }
  }
};

// Laid out as Q4_0, but a code picks one of 16 unevenly spaced levels.
struct IQ4_NL {
  static constexpr Format kFormat = Format::kIQ4_NL;
  static constexpr std::array<int8_t, 16> kLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                     1,    13,   25,  38,  53,  69,  89,  113};

  TF_DECODER static void decode(const uint8_t* __restrict block, float* __restrict out) {
    const float scale = half_at(block);
    for (size_t j = 0; j < 16; ++j) {
      out[j] = scale * static_cast<float>(kLevels[block[2 + j] & 15]);
      out[j + 16] = scale * static_cast<float>(kLevels[block[2 + j] >> 4]);
    }
  }
};

// Q4_K and Q5_K: F16 `d` and `dmin`, 12 bytes with a 6-bit scale and minimum for each of 8 groups of 32 values, (Q5_K)
// 32 bytes where bit g of byte j is the fifth bit of group g's value j, then 32 bytes of nibbles for each pair of
// groups, the even group in the low ones. A value is d * scale * code - dmin * minimum.
template <uint32_t kBits>
struct KBlock {
  static constexpr Format kFormat = kBits == 4 ? Format::kQ4_K : Format::kQ5_K;

  TF_DECODER static void decode(const uint8_t* __restrict block, float* __restrict out) {
    const float d = half_at(block);
    const float dmin = half_at(block + 2);
    for (size_t group = 0; group < 8; ++group) {
      // Groups 4 to 7 keep their low four bits in the last four bytes, and their top two above those of groups 0 to 3.
      const uint8_t* six = block + 4 + group % 4;
      const int scale = group < 4 ? six[0] & 63 : (six[8] & 15) | (six[0] >> 6 << 4);
      const int minimum = group < 4 ? six[4] & 63 : (six[8] >> 4) | (six[4] >> 6 << 4);
      const float step = d * static_cast<float>(scale);
      const float offset = dmin * static_cast<float>(minimum);
      const uint8_t* nibbles = block + (kBits == 5 ? 48 : 16) + 32 * (group / 2);
      for (size_t j = 0; j < 32; ++j) {
        int code = (nibbles[j] >> (4 * (group % 2))) & 15;
        if constexpr (kBits == 5) code |= ((block[16 + j] >> group) & 1) << 4;
        out[32 * group + j] = step * static_cast<float>(code) - offset;
      }
    }
  }
};
using Q4_K = KBlock<4>;
using Q5_K = KBlock<5>;

// 128 bytes of low nibbles, 64 bytes of top bit pairs, a signed 8-bit scale for each 16 values, then an F16 `d`. In
// each half, value j has nibble j / 64 of byte j % 64, and pair j / 32 of byte j % 32. Codes are offset by 32.
struct Q6_K {
  static constexpr Format kFormat = Format::kQ6_K;

  TF_DECODER static void decode(const uint8_t* __restrict block, float* __restrict out) {
    const float d = half_at(block + 208);
    for (size_t run = 0; run < 16; ++run) {
      const size_t half = run / 8;
      const size_t first = 16 * (run % 8);
      const uint8_t* nibbles = block + 64 * half + first % 64;
      const uint8_t* pairs = block + 128 + 32 * half + first % 32;
      const float step = d * static_cast<float>(static_cast<int8_t>(block[192 + run]));
      for (size_t j = 0; j < 16; ++j) {
        const int code = ((nibbles[j] >> (4 * (first / 64))) & 15) | (((pairs[j] >> (2 * (first / 32))) & 3) << 4);
        out[16 * run + j] = step * static_cast<float>(code - 32);
      }
    }
  }
};

// Four E4M3 scales, then 8 bytes of E2M1 codes for each one's 16 values: byte j holds value j (low nibble) and j + 8.
struct NVFP4 {
  static constexpr Format kFormat = Format::kGgufNVFP4;

  // There is no sign and no NaN: the top bit is ignored, but that 0x7F is zero and 0xFF the number it spells.
  static constexpr float scale(uint8_t bits) {
    if ((bits & 0x7F) == 0x7F) return bits == 0x7F ? 0.0F : 480.0F;
    return e4m3_to_float(bits & 0x7F);
  }

  TF_DECODER static void decode(const uint8_t* __restrict block, float* __restrict out) {
    for (size_t run = 0; run < 4; ++run) {
      const uint8_t* codes = block + 4 + 8 * run;
      for (size_t j = 0; j < 8; ++j) {
        out[16 * run + j] = scale(block[run]) * kE2m1Values[codes[j] & 15];
        out[16 * run + j + 8] = scale(block[run]) * kE2m1Values[codes[j] >> 4];
      }
    }
  }
};

// `count` values, whole blocks.
template <typename Block>
TF_DECODER void decode(const std::byte* data, size_t count, float* out) {
  constexpr size_t kValues = block_values(Block::kFormat);
  constexpr size_t kBytes = block_bytes(Block::kFormat);
  for (size_t i = 0; i < count / kValues; ++i) {
    Block::decode(reinterpret_cast<const uint8_t*>(data) + i * kBytes, out + i * kValues);
  }
}

#undef TF_DECODER

}  // namespace tf::sdk::ggml
