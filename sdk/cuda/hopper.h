// Whether Hopper-only kernels may run. hopper.cuh says how one is written.
#pragma once

#include <cstdint>
#include <string_view>

namespace tf::sdk::cuda {

// True for an sm_90 card, in a build for sm_90a, unless TF_PORTABLE_KERNELS is set to anything but 0. Opens no device.
bool hopper_kernels_allowed(uint32_t compute_capability);

// A GPU function is Hopper-only by its name.
constexpr bool is_hopper_only(std::string_view name) { return name.starts_with("hopper_"); }

}  // namespace tf::sdk::cuda
