#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <string>

#include "sdk/error.h"

namespace tf::sdk::cuda {

inline void check(cudaError_t result, const char* doing) {
  if (result == cudaSuccess) return;
  throw Error(result == cudaErrorMemoryAllocation ? TF_OUT_OF_MEMORY : TF_DEVICE_FAULT,
              std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(result));
}

[[noreturn]] inline void refuse_launch(uint32_t threads, size_t shared_bytes, uint32_t most_threads,
                                       uint32_t most_shared_bytes) {
  throw Error(TF_DEVICE_FAULT, "a launch of " + std::to_string(threads) + " threads and " +
                                   std::to_string(shared_bytes) + " shared bytes exceeds the declared " +
                                   std::to_string(most_threads) + " and " + std::to_string(most_shared_bytes));
}

inline uint32_t card_attribute(cudaDeviceAttr attribute) {
  int device = 0;
  int value = 0;
  check(cudaGetDevice(&device), "finding the card");
  check(cudaDeviceGetAttribute(&value, attribute, device), "measuring the card");
  return value;
}

// Where a kernel is queued.
struct Queue {
  cudaStream_t stream = nullptr;
  bool overlap = false;  // programmatic dependent launch: it may start before the kernel ahead has ended (sm_90 up)
  bool hopper = false;   // Hopper-only kernels may run
};

}  // namespace tf::sdk::cuda
