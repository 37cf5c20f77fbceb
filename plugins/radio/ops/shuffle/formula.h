// The pixel shuffle. The projector's RMS norm, which follows it, is sdk/ops/rms_norm/formula.h.
#pragma once

#include <cstdint>

#include "sdk/ops/host_device.h"

namespace tf::radio::formula {

// The patch whose features are quarter `part` of shuffled row `row`: top left, top right, bottom left, bottom right.
TF_HOST_DEVICE inline uint32_t shuffled_patch(uint32_t grid_width, uint32_t row, uint32_t part) {
  const uint32_t across = grid_width / 2;
  return (row / across * 2 + part / 2) * grid_width + row % across * 2 + part % 2;
}

}  // namespace tf::radio::formula
