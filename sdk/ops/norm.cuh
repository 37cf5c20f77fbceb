// The norms' arithmetic, spelled out so that every kernel that has one rounds alike.
#pragma once

#include "sdk/cuda/kernel.cuh"

namespace tf::sdk::cuda {

__device__ inline float sum_of_squares(float4 v) {
  return fmaf(v.w, v.w, fmaf(v.z, v.z, fmaf(v.y, v.y, __fmul_rn(v.x, v.x))));
}

__device__ inline float norm_scale(float squares, uint32_t width, float epsilon) {
  return rsqrtf(squares / static_cast<float>(width) + epsilon);
}

__device__ inline float4 normalized(float4 v, float scale, float4 gain) {
  return {v.x * scale * gain.x, v.y * scale * gain.y, v.z * scale * gain.z, v.w * scale * gain.w};
}

}  // namespace tf::sdk::cuda
