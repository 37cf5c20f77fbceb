// A picture is resized band by band of its source's lines. No bit depends on where the bands are cut.
#pragma once

#include <cstdint>
#include <span>

#include "plugins/radio/tower.h"
#include "sdk/ops/rows.h"

namespace tf::radio::cpu {

// Pixels `columns` of each line of `band`, [lines, new width x RGB], from as many lines of `source`, [lines, width,
// RGB].
void resize_across(Filter filter, const uint8_t* source, uint32_t width, sdk::cpu::Range columns, sdk::cpu::Rows band);

// Adds what `band`, the lines from `first_line` of a source that has `height`, gives to `picture`, [new height, as
// wide]. A line of the picture is started afresh by its first tap.
void resize_down(Filter filter, sdk::cpu::Rows band, uint32_t first_line, uint32_t height, sdk::cpu::Rows picture);

// One patch, [side, side x RGB], normalised into out[channel, line, column].
void take_patch(const Preprocessing& preprocessing, sdk::cpu::Rows patch, std::span<float> out);

}  // namespace tf::radio::cpu
