#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "sdk/error.h"

namespace tf::sdk::cuda {

inline void check(cudaError_t result, const char* doing) {
  if (result == cudaSuccess) return;
  throw Error(result == cudaErrorMemoryAllocation ? TF_OUT_OF_MEMORY : TF_DEVICE_FAULT,
              std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(result));
}

// Where a kernel is queued.
struct Queue {
  cudaStream_t stream = nullptr;
  bool overlap = false;  // programmatic dependent launch: it may start before the kernel ahead has ended (sm_90 up)
};

}  // namespace tf::sdk::cuda
