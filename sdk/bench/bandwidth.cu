#include "sdk/bench/bandwidth.h"
#include "sdk/cuda/kernel.cuh"

namespace tf::sdk::bench {
namespace {

constexpr uint32_t kThreads = 512;
constexpr uint32_t kLoads = 8;

__global__ void __launch_bounds__(kThreads) read_all(uint4* data) {
  uint4* own = data + size_t{blockIdx.x} * kThreads * kLoads + threadIdx.x;
  uint32_t folded = 0;
#pragma unroll
  for (uint32_t i = 0; i < kLoads; ++i) {
    const uint4 value = cuda::load_weights16(own + i * kThreads);
    folded ^= value.x ^ value.y ^ value.z ^ value.w;
  }
  if (folded == 0x9E3779B9U) own->x = folded;  // keeps the loads alive
}

}  // namespace

void read_only(const cuda::Queue& queue, std::byte* data, size_t bytes) {
  cuda::launch<read_all, kThreads>(queue, bytes / (kThreads * kLoads * sizeof(uint4)), reinterpret_cast<uint4*>(data));
}

}  // namespace tf::sdk::bench
