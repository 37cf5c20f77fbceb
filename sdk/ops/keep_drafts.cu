#include "sdk/cuda/kernel.cuh"
#include "sdk/ops/keep_drafts.h"

namespace tf::sdk::cuda {
namespace {

// Kernels read the batch before they wait, so none may start early behind this one.
__global__ void __launch_bounds__(kMaxLanes) keep_drafts(KeepDrafts op) {
  wait_for_inputs();
  if (threadIdx.x < op.batch->run_count) op.keep(threadIdx.x);
}

}  // namespace

void run(const Queue& queue, const Pass& /*pass*/, const KeepDrafts& op) {
  launch<keep_drafts, kMaxLanes>(queue, 1, op);
}

}  // namespace tf::sdk::cuda
