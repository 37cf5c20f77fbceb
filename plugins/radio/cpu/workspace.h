#pragma once

#include <cstddef>

#include "plugins/radio/tower.h"
#include "sdk/cpu/row_span.h"
#include "sdk/program/arena.h"

namespace tf::radio::cpu {

using sdk::cpu::Range;
using sdk::cpu::RowSpan;

// Rows that go through a block together: few enough to stay in a cache, and for a step to be short.
inline constexpr size_t kChunkRows = 48;

// The activations of the largest pass, all fp32.
struct Workspace {
  Workspace(const Tower& tower, sdk::Arena& arena);
  static size_t bytes(const Tower& tower);

  RowSpan pixels;  // one flat row: the resized frames
  RowSpan band;    // one flat row: some source lines at the new width
  RowSpan hidden;
  RowSpan qkv;
  // These hold a chunk. They are as wide as their widest use.
  RowSpan inputs;
  RowSpan inner;
  RowSpan outputs;
};

}  // namespace tf::radio::cpu
