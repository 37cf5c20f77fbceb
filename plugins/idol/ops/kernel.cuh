#pragma once

#include "plugins/idol/ops/terms.h"
#include "sdk/cuda/kernel.cuh"

namespace tf::idol::cuda {

using sdk::cuda::Add;
using sdk::cuda::launch;
using sdk::cuda::load4;
using sdk::cuda::wait_for_inputs;

// Two neighbours' terms, packed. An infinity is all in its high term.
__device__ inline void split_pair(float first, float second, uint32_t& high, uint32_t& low) {
  const auto rest = [](float value, uint32_t bits) { return isinf(value) ? 0 : value - __uint_as_float(bits); };
  high = sdk::cuda::pack_bf16(first, second);
  low = sdk::cuda::pack_bf16(rest(first, high << 16), rest(second, high & 0xFFFF0000U));
}

// `column` is a multiple of 4.
__device__ inline void store_terms(const Terms& terms, size_t row, uint32_t column, float4 values) {
  uint2 high;
  uint2 low;
  split_pair(values.x, values.y, high.x, low.x);
  split_pair(values.z, values.w, high.y, low.y);
  const size_t place = terms.place(row, column);
  *reinterpret_cast<uint2*>(terms.high + place) = high;
  *reinterpret_cast<uint2*>(terms.low + place) = low;
  if (terms.high_again != nullptr) *reinterpret_cast<uint2*>(terms.high_again + place) = high;
}

}  // namespace tf::idol::cuda
