// The keyed noise of abi/generate.h, in fp32, for the host and the device alike.
#pragma once

#include <cmath>
#include <cstdint>

#include "sdk/base/host_device.h"

namespace tf::sdk {

TF_HOST_DEVICE inline uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ULL;
  x = (x ^ x >> 27) * 0x94D049BB133111EBULL;
  return x ^ x >> 31;
}

// A token's key is mix(position_key ^ id).
TF_HOST_DEVICE inline uint64_t position_key(uint64_t seed, uint32_t position) {
  return mix(mix(seed + 0x9E3779B97F4A7C15ULL) ^ position * 0xD1B54A32D192ED03ULL);
}

// -ln(-ln u). Winners have u near 1, where fp32 can only hold 1 - u.
TF_HOST_DEVICE inline float gumbel(uint64_t key) {
  const bool upper = key >> 63 != 0;
  const float tail = (static_cast<float>((upper ? ~key : key) >> 11) + 0.5F) * 0x1p-53F;
  return -logf(upper ? -log1pf(-tail) : -logf(tail));
}

}  // namespace tf::sdk
