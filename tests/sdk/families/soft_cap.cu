#include "sdk/cuda/kernel.cuh"
#include "soft_cap.h"

using namespace tf::sdk;

constexpr uint32_t kThreads = 256;

static __global__ void __launch_bounds__(kThreads) soft_cap_rows(SoftCap op) {
  cuda::wait_for_inputs();
  for (uint32_t i = threadIdx.x; i < op.logits.width; i += kThreads) op.apply(op.logits.row(blockIdx.x)[i]);
}

void run(const cuda::Queue& queue, const Pass& pass, const SoftCap& op) {
  cuda::launch<soft_cap_rows, kThreads>(queue, pass.rows, op);
}
