// A picture is resized band by band of its source's lines. No bit depends on where the bands are cut.
#pragma once

#include <span>

#include "plugins/radio/tower.h"
#include "sdk/cpu/row_span.h"
#include "sdk/program/op.h"

namespace tf::radio::cpu {

// Pixels `columns` of each line of `band`, [lines, new width x RGB], from as many lines of `source`, [lines, width,
// RGB].
void resize_across(Filter filter, const uint8_t* source, uint32_t width, sdk::cpu::Range columns,
                   sdk::cpu::RowSpan band);

// Adds what `band`, the lines from `first_line` of a source that has `height`, gives to `picture`, [new height, as
// wide]. A line of the picture is started afresh by its first tap.
void resize_down(Filter filter, sdk::cpu::RowSpan band, uint32_t first_line, uint32_t height,
                 sdk::cpu::RowSpan picture);

// One patch, [side, side x RGB], normalised into out[channel, line, column].
void take_patch(const Preprocessing& preprocessing, sdk::cpu::RowSpan patch, std::span<float> out);

}  // namespace tf::radio::cpu

namespace tf::radio::cuda {

struct Band {
  const uint8_t* pixels = nullptr;  // [lines, from_width, RGB]
  uint32_t first_line = 0;
  uint32_t lines = 0;
};

// Resizes a picture, normalises it and cuts it into patches, one band of its lines at a time.
struct Resize {
  static constexpr const char* kName = "resize";

  Filter filter = Filter::kBicubic;
  uint32_t from_width = 0;
  uint32_t from_height = 0;
  uint32_t to_width = 0;  // both are whole patches
  uint32_t to_height = 0;
  float mean[3] = {};
  float deviation[3] = {};

  float* narrowed = nullptr;    // scratch: [a band's lines, to_width, RGB]
  float* unfinished = nullptr;  // scratch: [to_height, to_width, RGB], the sums that wait for a later band

  uint16_t* patches = nullptr;  // bf16 [patches, (channel, line, column)]
  uint32_t patch_side = 0;
  uint32_t patch_stride = 0;  // in values

  Band band{};
};

// Bands come in order. Where the picture is cut into them does not move a bit.
void run(const sdk::cuda::Queue& queue, const Resize& op);

}  // namespace tf::radio::cuda
