#pragma once

#include <cstddef>

#include "abi/device.h"
#include "sdk/cpu/thread_pool.h"

namespace tf::sdk::cpu {

// What a CPU kernel runs with. The kernel has finished when it returns.
struct Queue {
  ThreadPool& pool;
  const tf_device& device;
};

// What an exponential costs, in the multiply-adds that ThreadPool counts.
inline constexpr size_t kExpCost = 32;

}  // namespace tf::sdk::cpu
