// How activations lie in device memory.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace tf::sdk::cuda {

// Products advance by this many columns, so every width is padded to it with zeros.
inline constexpr uint32_t kChunk = 128;

__host__ __device__ constexpr uint32_t divide_up(uint32_t value, uint32_t by) { return (value + by - 1) / by; }
__host__ __device__ constexpr uint32_t padded(uint32_t width) { return divide_up(width, kChunk) * kChunk; }

// fp32 [rows, width].
struct Rows {
  float* data = nullptr;
  uint32_t width = 0;

  __host__ __device__ uint32_t stride() const { return padded(width); }
  __host__ __device__ float* row(uint32_t index) const { return data + size_t{index} * stride(); }
};

// bf16 [rows, width] as a product reads it. A thread multiplies 32 adjacent columns, a whole block of each weight
// format, so a chunk interleaves the four threads' pairs: that is the order in which the tensor cores take them.
struct Operand {
  uint16_t* data = nullptr;
  uint32_t width = 0;

  __host__ __device__ uint32_t stride() const { return padded(width); }
  __host__ __device__ uint16_t* row(uint32_t index) const { return data + size_t{index} * stride(); }
  __host__ __device__ static constexpr uint32_t place(uint32_t column) {
    return (column & ~0x7EU) | ((column & 0x1EU) << 2) | ((column & 0x60U) >> 4);
  }
};

}  // namespace tf::sdk::cuda
