// Scalar conversions between float and the narrow types that checkpoints use.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

namespace tf::sdk {

static_assert(std::endian::native == std::endian::little, "checkpoints are read in place, and are little-endian");

template <typename T>
T load_unaligned(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

constexpr float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// To nearest, ties to even.
constexpr uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFFU) > 0x7F800000U) return static_cast<uint16_t>((bits >> 16) | 0x40U);
  return static_cast<uint16_t>((bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16);
}

constexpr float f16_to_float(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t rest = bits & 0x7FFFU;
  if (rest >= 0x7C00U) return std::bit_cast<float>(sign | 0x7F800000U | (rest << 13));
  if (rest >= 0x0400U) return std::bit_cast<float>(sign | ((rest << 13) + ((127U - 15U) << 23)));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(rest) * 0x1p-24F));
}

// To nearest, ties to even.
constexpr uint16_t float_to_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000U;
  const uint32_t rest = bits & 0x7FFFFFFFU;
  if (rest > 0x7F800000U) return static_cast<uint16_t>(sign | 0x7E00U);
  if (rest >= 0x47800000U) return static_cast<uint16_t>(sign | 0x7C00U);
  if (rest < 0x38800000U) {
    // Floats near one half are spaced as subnormal halves are, so the addition does the rounding.
    return static_cast<uint16_t>(sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(rest) + 0.5F) & 0x7FFU));
  }
  return static_cast<uint16_t>(sign | ((rest - ((127U - 15U) << 23) + 0xFFFU + ((rest >> 13) & 1U)) >> 13));
}

// Bias 7, no infinities, NaN at 0x7F and 0xFF.
constexpr float e4m3_to_float(uint8_t bits) {
  const uint32_t rest = bits & 0x7FU;
  if (rest == 0x7FU) return std::numeric_limits<float>::quiet_NaN();
  const float magnitude =
      rest < 8 ? static_cast<float>(rest) * 0x1p-9F : std::bit_cast<float>((rest << 20) + ((127U - 7U) << 23));
  return (bits & 0x80U) != 0 ? -magnitude : magnitude;
}

inline constexpr std::array<float, 16> kE2m1Values = {0.0F,  0.5F,  1.0F,  1.5F,  2.0F,  3.0F,  4.0F,  6.0F,
                                                      -0.0F, -0.5F, -1.0F, -1.5F, -2.0F, -3.0F, -4.0F, -6.0F};

}  // namespace tf::sdk
