#pragma once

#include <cstddef>
#include <cstdint>

#include "sdk/formats/floats.h"

namespace tf::sdk {

// One of Run::embeddings, as the `width` floats that take the place of a token's.
inline void widen_given_row(const uint16_t* row, size_t width, float* out) {
  constexpr size_t kGroup = 8;  // a fixed count is vectorized even at -O2
  size_t done = 0;
  for (; done + kGroup <= width; done += kGroup) {
    for (size_t i = 0; i < kGroup; ++i) out[done + i] = bf16_to_float(row[done + i]);
  }
  for (; done < width; ++done) out[done] = bf16_to_float(row[done]);
}

}  // namespace tf::sdk
