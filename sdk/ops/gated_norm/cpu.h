#pragma once

#include <cstddef>
#include <span>

namespace tf::sdk::cpu {

// In place on `y`.
void gated_norm(std::span<float> y, std::span<const float> gate, std::span<const float> gain, size_t groups,
                float epsilon);

}  // namespace tf::sdk::cpu
