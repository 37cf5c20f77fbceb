// tf_steering's arithmetic, for the host and the device alike.
#pragma once

#include <cstdint>

#include "abi/generate.h"
#include "sdk/ops/host_device.h"

namespace tf::sdk {

inline uint32_t mask_words(uint32_t vocab) { return (vocab + 31) / 32; }

inline bool allows(const tf_steering& steering, uint32_t id) {
  return steering.mask == nullptr || (steering.mask[id / 32] >> id % 32 & 1) != 0;
}

// The product must be rounded, and nvcc would fuse it with the sum.
TF_HOST_DEVICE inline float steered(float logit, float penalty, float bias) {
#ifdef __CUDA_ARCH__
  return __fadd_rn(logit > 0 ? __fdiv_rn(logit, penalty) : __fmul_rn(logit, penalty), bias);
#else
  return (logit > 0 ? logit / penalty : logit * penalty) + bias;
#endif
}

}  // namespace tf::sdk
