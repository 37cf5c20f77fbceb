#pragma once

#include <cstdint>
#include <span>

#include "plugins/radio/ops/position/blend.h"
#include "sdk/formats/weights.h"

namespace tf::radio::cpu {

// Adds a blend of four rows of `table`, [side x side, width], to `row`. `scratch` is as wide.
void add_position(const sdk::Matrix& table, uint32_t side, Blend down, Blend across, std::span<float> scratch,
                  std::span<float> row);

}  // namespace tf::radio::cpu
