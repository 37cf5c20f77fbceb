#pragma once

#include <cstdint>

#include "sdk/ops/draw/noise.h"

namespace tf::sdk {

// What the walk maximises. A sampled reply will be drawn with this very noise, so a draft that leans its way is
// accepted more often.
TF_HOST_DEVICE inline float walk_merit(float score, float temperature, uint64_t seed, uint32_t position,
                                       int32_t token) {
  constexpr float kNoiseWeight = 0.5F;
  return score + kNoiseWeight * temperature * gumbel(mix(position_key(seed, position) ^ static_cast<uint32_t>(token)));
}

}  // namespace tf::sdk
