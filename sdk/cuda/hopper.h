// Whether Hopper-only kernels may run. hopper.cuh says how one is written.
#pragma once

#include <cstdint>

namespace tf::sdk::cuda {

// True for an sm_90 card, in a build for sm_90a, unless TF_PORTABLE_KERNELS is set to anything but 0. Opens no device.
bool hopper_kernels_allowed(uint32_t compute_capability);

}  // namespace tf::sdk::cuda
