// Arithmetic on a thread's four values. Each rounding is spelled out, so that every copy of a loop gives the same bits.
#pragma once

#include "sdk/cuda/kernel.cuh"

namespace tf::sdk::cuda {

__device__ inline float dot(float4 a, float4 b, float sum) {
  return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

__device__ inline float4 times(float4 a, float factor) {
  return make_float4(__fmul_rn(a.x, factor), __fmul_rn(a.y, factor), __fmul_rn(a.z, factor), __fmul_rn(a.w, factor));
}

}  // namespace tf::sdk::cuda
