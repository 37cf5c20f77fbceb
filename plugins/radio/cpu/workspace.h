#pragma once

#include <cstddef>

#include "plugins/radio/tower.h"
#include "sdk/targets/cpu/mixer.h"

namespace tf::radio::cpu {

using sdk::cpu::Range;
using sdk::cpu::Rows;

// Rows that go through a block together: few enough to stay in a cache, and for a step to be short.
inline constexpr size_t kChunkRows = 48;

// The activations of the largest pass, all fp32.
struct Workspace {
  Workspace(const Tower& tower, sdk::cpu::Scratch& scratch);
  static size_t bytes(const Tower& tower);

  Rows pixels;  // one flat row: the resized frames
  Rows band;    // one flat row: some source lines at the new width
  Rows hidden;
  Rows qkv;
  // These hold a chunk. They are as wide as their widest use.
  Rows inputs;
  Rows inner;
  Rows outputs;
};

}  // namespace tf::radio::cpu
