#pragma once

#include <cstdint>
#include <span>

namespace tf::sdk::cpu {

// In place on x: [heads, 2 * frequencies.size()].
void rope(std::span<float> x, std::span<const float> frequencies, uint32_t position);

}  // namespace tf::sdk::cpu
