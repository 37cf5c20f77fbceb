// Eight bf16 values, which is what a thread loads or stores at once.
#pragma once

#include "sdk/cuda/kernel.cuh"

namespace tf::radio::cuda {

using namespace sdk::cuda;
using sdk::divide_up;

struct Eight {
  float at[8];

  __device__ static Eight of(const uint4& bits) {
    Eight values;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      values.at[2 * i] = __uint_as_float(word(bits, i) << 16);
      values.at[2 * i + 1] = __uint_as_float(word(bits, i) & 0xFFFF0000U);
    }
    return values;
  }

  // Value i is make(i).
  template <typename Make>
  __device__ static Eight from(Make make) {
    Eight values;
#pragma unroll
    for (int i = 0; i < 8; ++i) values.at[i] = make(i);
    return values;
  }

  // Indices count eights.
  __device__ static Eight load(const uint16_t* array, size_t index) {
    return of(reinterpret_cast<const uint4*>(array)[index]);
  }
  __device__ void store(uint16_t* array, size_t index) const { reinterpret_cast<uint4*>(array)[index] = bits(); }

  __device__ float operator[](int i) const { return at[i]; }
  __device__ uint4 bits() const {
    return {pack_bf16(at[0], at[1]), pack_bf16(at[2], at[3]), pack_bf16(at[4], at[5]), pack_bf16(at[6], at[7])};
  }
  __device__ Eight rounded() const { return of(bits()); }
  __device__ float sum() const { return ((at[0] + at[1]) + (at[2] + at[3])) + ((at[4] + at[5]) + (at[6] + at[7])); }
};

}  // namespace tf::radio::cuda
