#pragma once

#include <cstddef>
#include <span>

#include "sdk/ops/rows.h"

namespace tf::sdk::cpu {

// x and out, which differ: [blocks * block_rows, width]. base: [2 taps, width]; deltas: [rows, 2 taps, groups].
void block_conv(Rows x, size_t block_rows, std::span<const float> base, Rows deltas, Rows out);

}  // namespace tf::sdk::cpu
