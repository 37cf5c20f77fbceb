// Where a trial's CUDA kernels are launched. A build without CUDA gets the trial alone.
#pragma once

#include "sdk/contract/trial.h"

#ifdef TF_WITH_CUDA
#include "sdk/contract/rig.h"
#include "sdk/cuda/launch.h"

namespace tf::sdk::contract {

inline cuda::Queue queue(const Trial& trial) {
  return {static_cast<cudaStream_t>(trial.rig().stream()), trial.rig().device().target->compute_capability >= 90};
}

}  // namespace tf::sdk::contract
#endif
