#pragma once

#include "plugins/idol/ops/cuda.h"

namespace tf::idol::cuda {

inline constexpr uint32_t kSoftmaxThreads = 512;

// Of scale * scores, row by row: in place, or into terms. What pads a row to a multiple of 4 becomes zero.
struct Softmax {
  float* scores = nullptr;
  uint32_t rows = 0;
  uint32_t width = 0;
  uint32_t stride = 0;  // a multiple of 4
  float scale = 1;      // positive
  Terms terms{};
};

void run(const Queue& queue, const Softmax& op);
void run_planted(const Queue& queue, const Softmax& op);

}  // namespace tf::idol::cuda
