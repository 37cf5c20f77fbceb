#include "hooks.h"
#include "sdk/cuda/kernel.cuh"

using namespace tf::sdk;

namespace {

__global__ void __launch_bounds__(1) count_round(uint64_t* count) {
  cuda::wait_for_inputs();
  ++*count;
}

}  // namespace

// It is called once, while the round's graph is recorded.
void run(const cuda::Queue& queue, const Pass& pass, const WholeRound& op) {
  cuda::launch<count_round, 1>(queue, 1, op.count);
  for (const Step& step : op.steps) step.run(queue, pass);
}
