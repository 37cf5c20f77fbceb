// The formats' constants, spread out so that a vector can load them.
#pragma once

#include <array>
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

// The left shift that puts nibble i of a word at its top.
inline constexpr std::array<uint32_t, 8> kNibbleToTop = {28, 24, 20, 16, 12, 8, 4, 0};

}  // namespace tf::sdk::cpu
