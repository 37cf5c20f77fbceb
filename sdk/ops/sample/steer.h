// How tf_steering's mask is read.
#pragma once

#include <cstdint>

#include "abi/generate.h"

namespace tf::sdk {

inline uint32_t mask_words(uint32_t vocab) { return (vocab + 31) / 32; }

inline bool allows(const tf_steering& steering, uint32_t id) {
  return steering.mask == nullptr || (steering.mask[id / 32] >> id % 32 & 1) != 0;
}

}  // namespace tf::sdk
