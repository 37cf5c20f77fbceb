#pragma once

#include <cstdint>

#include "sdk/cuda/launch.h"

namespace tf::radio::cuda {

inline constexpr uint32_t kMostHeadWidth = 80;

// Each of the first `queries` rows attends to all of the first `keys`.
struct Attend {
  static constexpr const char* kName = "patch_attention";

  const uint16_t* qkv = nullptr;  // [rows, (q k v, head, head_width)]
  uint16_t* out = nullptr;        // [queries, (head, head_width)]
  uint32_t queries = 0;
  uint32_t keys = 0;
  uint32_t heads = 0;
  uint32_t head_width = 0;  // a multiple of 8. Kernels are 64 or 80 wide, and pad a narrower head with zeros
};

void run_portable(const sdk::cuda::Queue& queue, const Attend& op);
void run_hopper(const sdk::cuda::Queue& queue, const Attend& op);

inline void run(const sdk::cuda::Queue& queue, const Attend& op) {
  queue.hopper ? run_hopper(queue, op) : run_portable(queue, op);
}

}  // namespace tf::radio::cuda
