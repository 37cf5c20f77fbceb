#pragma once

#include "sdk/contract/case.h"
#include "sdk/fused/lone_rounds.h"

namespace tf::sdk::fused {

// Holds a plugin's fused kernel to the bytes of the kernels that it stands for, in all of the tuning's formats.
void add_cases(contract::Cases& cases, const Tuning& tuning);

}  // namespace tf::sdk::fused
