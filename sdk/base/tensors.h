// How activations and lanes' state lie in a target's memory. These are views, which ops hold and kernels are passed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "sdk/base/host_device.h"

namespace tf::sdk {

enum class Where : uint8_t { kCpu, kCuda };

// CUDA's GEMMs advance by this many columns, so there every width is padded to it with zeros.
inline constexpr uint32_t kChunk = 128;

TF_HOST_DEVICE constexpr uint32_t divide_up(uint32_t value, uint32_t by) { return (value + by - 1) / by; }
TF_HOST_DEVICE constexpr uint32_t padded(uint32_t width) { return divide_up(width, kChunk) * kChunk; }

// fp32 [rows, width]. The pass says how many rows there are.
struct Rows {
  float* data = nullptr;
  uint32_t width = 0;
  uint32_t stride = padded(width);  // `width` on the CPU

  TF_HOST_DEVICE explicit operator bool() const { return width > 0; }
  TF_HOST_DEVICE float* row(uint32_t index) const { return data + size_t{index} * stride; }
  // For CPU kernels.
  std::span<float> operator[](size_t index) const { return {data + index * stride, width}; }
};

// [rows, width] in the form that a GEMM reads: fp32 on the CPU, and on CUDA bf16 in tensor-core order. There a thread
// multiplies 32 adjacent columns, a whole block of each weight format, so a chunk interleaves four threads' pairs.
struct Operand {
  void* data = nullptr;
  uint32_t width = 0;
  uint32_t stride = padded(width);  // `width` on the CPU

  TF_HOST_DEVICE explicit operator bool() const { return width > 0; }
  // For CUDA kernels: a column is at row(index)[place(column)].
  TF_HOST_DEVICE uint16_t* row(uint32_t index) const { return static_cast<uint16_t*>(data) + size_t{index} * stride; }
  TF_HOST_DEVICE static constexpr uint32_t place(uint32_t column) {
    return (column & ~0x7EU) | ((column & 0x1EU) << 2) | ((column & 0x60U) >> 4);
  }
  // For CPU kernels.
  std::span<float> operator[](size_t index) const { return {static_cast<float*>(data) + index * stride, width}; }
};

// A row of values for each of a lane's latest `length` positions. Rejected drafts need no undoing: the next window
// writes over them. Of a run that is longer than the ring, a kernel stores only the last `length` rows.
template <typename T>
struct Ring {
  T* data = nullptr;  // [lanes, length, stride]
  uint32_t length = 0;
  uint32_t width = 0;
  uint32_t stride = width;

  TF_HOST_DEVICE T* at(uint32_t lane, uint32_t position) const {
    return data + (size_t{lane} * length + position % length) * stride;
  }
};

// Memory for every token of every lane, in pages of kPageTokens that the lanes take from one pool.
template <typename T>
struct Paged {
  T* data = nullptr;                // [pages, page_values]
  const uint32_t* table = nullptr;  // [lanes, pages_per_lane]: where in the pool each of a lane's pages is
  uint32_t pages_per_lane = 0;
  uint32_t page_values = 0;

  TF_HOST_DEVICE uint32_t number(uint32_t lane, uint32_t index) const { return table[lane * pages_per_lane + index]; }
  TF_HOST_DEVICE T* numbered(uint32_t number) const { return data + size_t{number} * page_values; }
  TF_HOST_DEVICE T* page(uint32_t lane, uint32_t index) const { return numbered(number(lane, index)); }
};

}  // namespace tf::sdk
