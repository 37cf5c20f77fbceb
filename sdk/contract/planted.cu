#include "sdk/contract/op.h"
#include "sdk/contract/planted.h"
#include "sdk/cuda/kernel.cuh"

namespace tf::sdk::contract {
namespace {

constexpr uint32_t kThreads = 64;

__global__ void __launch_bounds__(kThreads) planted_product(PlantedProduct product) {
  cuda::wait_for_inputs();
  const uint32_t output = blockIdx.x * kThreads + threadIdx.x;
  if (output < product.rows * product.n) product.compute(output);
}

// A block is one output.
__global__ void __launch_bounds__(kThreads) planted_atomic_sum(PlantedProduct product) {
  cuda::wait_for_inputs();
  if (threadIdx.x == 0) product.y[blockIdx.x] = 0;
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < product.k; i += kThreads) {
    atomicAdd(product.y + blockIdx.x, product.term(blockIdx.x, i));
  }
}

}  // namespace

void launch_planted(const Trial& trial, const PlantedProduct& product) {
  const uint32_t outputs = product.rows * product.n;
  if (product.flaw == Flaw::kAtomicAdds) {
    cuda::launch<planted_atomic_sum, kThreads>(queue(trial), outputs, product);
  } else {
    cuda::launch<planted_product, kThreads>(queue(trial), divide_up(outputs, kThreads), product);
  }
}

}  // namespace tf::sdk::contract
