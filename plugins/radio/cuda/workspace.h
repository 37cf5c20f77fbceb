// The device memory of the largest pass.
#pragma once

#include <cstddef>
#include <cstdint>

#include "plugins/radio/tower.h"

namespace tf::radio::cuda {

struct Workspace {
  // With a null `memory` it only counts.
  Workspace(const Tower& tower, std::byte* memory);

  uint16_t* hidden = nullptr;   // [rows, width]: the residual stream
  uint16_t* branch = nullptr;   // as large: a norm's or attention's output
  uint16_t* wide = nullptr;     // the patches; [q k v]; an MLP's middle
  float* unfinished = nullptr;  // a picture being resized; in `wide`, after the patches
  uint8_t* band = nullptr;      // one piece of the staging buffer
  float* scratch = nullptr;     // a band after its width pass; sums that wait for their bias
  size_t scratch_values = 0;
  uint64_t bytes = 0;
};

}  // namespace tf::radio::cuda
