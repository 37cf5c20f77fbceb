// Moves weights from the mapped checkpoint into their packed places.
#pragma once

#include <cstddef>
#include <span>

#include "abi/device.h"
#include "sdk/targets/cuda/program.h"

namespace tf::sdk::cuda {

inline constexpr size_t kStagingBytes = size_t{64} << 20;

// `staging` is kStagingBytes of device memory, free to be overwritten. Both return when the weights are in place.
void upload_matrices(std::span<const MatrixUpload> matrices, const tf_device& device, std::byte* staging);
void upload_floats(std::span<const FloatsUpload> floats, cudaStream_t stream);

}  // namespace tf::sdk::cuda
