// The geometry of the block formats.
#pragma once

#include <bit>
#include <cstdint>

namespace tf::sdk {

// An F16 scale, then signed bytes.
inline constexpr uint32_t kQ8BlockValues = 32;
inline constexpr uint32_t kQ8BlockBytes = 34;

// An F16 scale, then groups of 32 values: four grid entries, and a word with four 7-bit sign fields and a 4-bit scale.
inline constexpr uint32_t kIq2BlockValues = 256;
inline constexpr uint32_t kIq2BlockBytes = 66;
inline constexpr uint32_t kIq2GroupBytes = 8;

// E2M1 codes, the even value in the low nibble; the block's E4M3 scale is stored apart.
inline constexpr uint32_t kNvfp4BlockValues = 16;
inline constexpr uint32_t kNvfp4BlockBytes = 8;

// The side of the square of FP8 weights that share a scale.
inline constexpr uint32_t kFp8BlockSize = 128;

// A run's eighth sign is not stored: it makes the number of negative values even.
constexpr uint32_t iq2_signs(uint32_t stored) { return stored | ((std::popcount(stored) & 1U) << 7); }

constexpr float iq2_group_scale(float block_scale, uint32_t word) {
  return block_scale * (0.5F + static_cast<float>(word >> 28)) * 0.25F;
}

}  // namespace tf::sdk
