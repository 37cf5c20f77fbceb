// Describes an array to Hopper's copy engine (TMA).
#pragma once

#include <cuda.h>

#include <cstdint>
#include <initializer_list>

namespace tf::sdk::cuda {

struct Axis {
  uint64_t size;
  uint64_t stride_bytes;  // a multiple of 16; for the first axis, an element's size: 1, 2 or 4
  uint32_t box;           // how far one copy reaches: at most 256
  uint32_t step = 1;      // it takes every `step`th element of that
};

// Up to five axes, the contiguous one first. What a box holds beyond the array reads as zeros and is not stored.
// `swizzle_bytes` is 0, or 32, 64 or 128, which is then the length of a box's rows. Pass the map to a kernel as
// `const __grid_constant__ CUtensorMap`.
CUtensorMap tensor_map(const void* data, std::initializer_list<Axis> axes, uint32_t swizzle_bytes);

}  // namespace tf::sdk::cuda
