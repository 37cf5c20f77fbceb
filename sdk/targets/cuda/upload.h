// Moves weights from the checkpoint into their packed places, and releases them from the page cache as it goes.
#pragma once

#include <cstddef>
#include <span>

#include "abi/device.h"
#include "sdk/lowering/program.h"

namespace tf::sdk::cuda {

inline constexpr size_t kStagingBytes = size_t{64} << 20;

// `staging` is kStagingBytes of device memory, free to be overwritten. Returns when the weights are in place.
void upload_matrices(std::span<const MatrixStack* const> stacks, const tf_device& device, std::byte* staging);

}  // namespace tf::sdk::cuda
