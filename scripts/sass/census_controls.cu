// The census must group `renamed_copy` with `original`, and neither of the others.
#include <cstdint>

template <int kDivisor, bool kWidestFirst>
__device__ void warp_mean(float* values) {
  float sum = values[threadIdx.x];
#pragma unroll
  for (int step = 0; step < 5; ++step) sum += __shfl_xor_sync(UINT32_MAX, sum, kWidestFirst ? 16 >> step : 1 << step);
  values[threadIdx.x] = sum * (1.0F / kDivisor);
}

extern "C" {
__global__ void original(float* values) { warp_mean<32, true>(values); }
__global__ void renamed_copy(float* values) { warp_mean<32, true>(values); }
__global__ void other_constant(float* values) { warp_mean<31, true>(values); }
__global__ void other_order(float* values) { warp_mean<32, false>(values); }
}
