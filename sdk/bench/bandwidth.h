#pragma once

#include <cstddef>

#include "sdk/cuda/launch.h"

namespace tf::sdk::bench {

// Reads `bytes` (a multiple of 64 KiB) and does nothing else: the ceiling that decoding is measured against.
void read_only(const cuda::Queue& queue, std::byte* data, size_t bytes);

}  // namespace tf::sdk::bench
