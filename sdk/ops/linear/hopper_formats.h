#pragma once

#include "sdk/formats/weights.h"

namespace tf::sdk {

// The packed formats that hopper_product is compiled for: those of the published safetensors checkpoints. BF16 is not:
// ptxas 13.0 overwrites a running wgmma's registers when they are mere copies.
constexpr bool has_hopper_product(Format format) {
  return format == Format::kFP8 || format == Format::kNVFP4 || format == Format::kQ8_0 || format == Format::kIQ2_XXS;
}

}  // namespace tf::sdk
