#pragma once

#include <cstdint>

#include "sdk/cuda/launch.h"

namespace tf::radio::cuda {

inline constexpr uint32_t kMostNormWidth = 2048;

// LayerNorm of bf16 [rows, width]. The width is a multiple of 8.
struct Normalize {
  const uint16_t* x = nullptr;
  const uint16_t* gain = nullptr;
  const uint16_t* bias = nullptr;
  float epsilon = 0;
  uint16_t* out = nullptr;
  uint32_t rows = 0;
  uint32_t width = 0;
};

void run(const sdk::cuda::Queue& queue, const Normalize& op);

}  // namespace tf::radio::cuda
