#pragma once

#include <cstdint>
#include <span>

#include "sdk/ops/rows.h"

namespace tf::sdk::cpu {

// The sum of outputs[places[i]] * weights[i], taken in the order of i.
void combine(Rows outputs, std::span<const uint32_t> places, std::span<const float> weights, std::span<float> out);

}  // namespace tf::sdk::cpu
