#pragma once

namespace tf::sdk::cuda {

// One instruction, within 2 ulp. A result below 2^-126 is zero.
__device__ inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace tf::sdk::cuda
