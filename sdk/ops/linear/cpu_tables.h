// The formats' constants, spread out so that a vector can load them.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "sdk/formats/blocks.h"
#include "sdk/formats/floats.h"
#include "sdk/formats/ggml_blocks.h"
#include "sdk/formats/iq2_grid.h"

namespace tf::sdk::cpu {

alignas(64) inline constexpr auto kIq2Runs = [] {
  std::array<std::array<float, 8>, 256> runs{};
  for (uint32_t entry = 0; entry < runs.size(); ++entry) {
    for (uint32_t i = 0; i < 8; ++i) runs[entry][i] = iq2_magnitude(entry, i);
  }
  return runs;
}();

alignas(64) inline constexpr auto kIq2SignBits = [] {
  std::array<std::array<float, 8>, 128> bits{};
  for (uint32_t stored = 0; stored < bits.size(); ++stored) {
    for (uint32_t i = 0; i < 8; ++i) bits[stored][i] = ((iq2_signs(stored) >> i) & 1U) != 0 ? -0.0F : 0.0F;
  }
  return bits;
}();

inline constexpr auto kE4m3Values = [] {
  std::array<float, 256> values{};
  for (uint32_t bits = 0; bits < values.size(); ++bits) values[bits] = e4m3_to_float(static_cast<uint8_t>(bits));
  return values;
}();

inline constexpr auto kGgufNvfp4Scales = [] {
  std::array<float, 256> values{};
  for (uint32_t bits = 0; bits < values.size(); ++bits) values[bits] = ggml::NVFP4::scale(static_cast<uint8_t>(bits));
  return values;
}();

// Adding a small integer to its bits adds as much to its value, and its product with an F16 is exact.
inline constexpr float kCodeCarrier = 0x1.8p23F;
inline constexpr auto kCodeCarrierBits = std::bit_cast<uint32_t>(kCodeCarrier);

// What Q5_0's eight values need beside their nibbles, by the byte of their fifth bits.
alignas(64) inline constexpr auto kCarriedFifthBits = [] {
  std::array<std::array<uint32_t, 8>, 256> words{};
  for (uint32_t bits = 0; bits < words.size(); ++bits) {
    for (uint32_t i = 0; i < 8; ++i) words[bits][i] = kCodeCarrierBits + 16 * ((bits >> i) & 1U) - 16;
  }
  return words;
}();

// The left shift that puts nibble i of a word at its top.
inline constexpr std::array<uint32_t, 8> kNibbleToTop = {28, 24, 20, 16, 12, 8, 4, 0};

}  // namespace tf::sdk::cpu
