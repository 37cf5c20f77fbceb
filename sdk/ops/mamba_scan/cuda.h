#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::sdk::cuda {

inline constexpr uint32_t kMaxMambaHeadDim = 128;
inline constexpr uint32_t kMaxStateSize = 256;

// The plain recurrence, step by step in fp32, so it does not care where it is cut. A piece stores the state after its
// last row, a window after its first unless it defers, and a run of no rows after its replay.
struct MambaScan {
  Rows steps;  // as MambaConv leaves them
  uint32_t heads = 0;
  uint32_t head_dim = 0;  // a multiple of 4
  uint32_t groups = 0;
  uint32_t state_size = 0;      // a multiple of 4
  const float* skip = nullptr;  // [heads]
  Rows state;                   // [lanes, heads * head_dim * state_size]
  Rows output;                  // [rows, heads * head_dim]
};

void run(const Queue& queue, const Pass& pass, const MambaScan& op);

}  // namespace tf::sdk::cuda
