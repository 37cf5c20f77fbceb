#pragma once

#include "plugins/idol/ops/terms.h"

namespace tf::idol::cuda {

inline constexpr uint32_t kBiasThreads = 256;

// What follows a GEMM that cuBLASLt made: out = x + bias + residual. `out` may be either of them.
struct AddBias {
  static constexpr const char* kName = "add_bias";

  const float* x = nullptr;  // [rows, width], as the other two
  uint32_t rows = 0;
  uint32_t width = 0;
  const float* bias = nullptr;
  bool by_row = false;
  const float* residual = nullptr;  // or null; not with `by_row`
  float* out = nullptr;
};

void run(const Queue& queue, const AddBias& op);

}  // namespace tf::idol::cuda
