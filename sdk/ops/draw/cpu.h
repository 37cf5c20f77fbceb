#pragma once

#include <cstdint>
#include <span>

#include "abi/generate.h"

namespace tf::sdk::cpu {

// The keyed draw of abi/generate.h, with fp32 noise, for the token at `position`. The CPU target uses it for drafts:
// the host draws a reply's tokens itself.
int32_t draw(std::span<const float> logits, const tf_sampling& sampling, uint32_t position,
             const tf_steering* steering = nullptr);

}  // namespace tf::sdk::cpu
