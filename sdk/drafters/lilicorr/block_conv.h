#pragma once

#include "sdk/program/step_builder.h"

namespace tf::sdk {

// One side of a BlockConv: into `operand` if there is one, else added to `sums`.
struct ConvolveBlocks {
  static constexpr const char* kName = "block_conv";

  Rows input{};                 // [blocks * block_rows, width]
  Rows deltas{};                // [rows, 2 sides, 2 taps, groups]
  const float* base = nullptr;  // [2 sides, 2 taps, width]
  uint32_t side = 0;
  uint32_t block_rows = 0;
  Operand operand{};
  Rows sums{};  // not `input`

  // The first tap takes the row itself, and the second the row before it in its block.
  TF_HOST_DEVICE float result(uint32_t row, uint32_t column) const {
    const uint32_t groups = deltas.width / 4;
    const float* taps = &base[2 * side * input.width + column];
    const float* changes = &deltas.row(row)[2 * side * groups + column / (input.width / groups)];
    float value = (taps[0] + changes[0]) * input.row(row)[column];
    if (row % block_rows != 0) value += (taps[input.width] + changes[groups]) * input.row(row - 1)[column];
    return value;
  }

  void plan(StepBuilder& build) const {
    if (build.on_cuda()) build.name_kernel("LiLiCorr", "convolve_blocks");
  }
};

namespace cpu {

inline void run(const Queue& queue, const Pass& pass, const ConvolveBlocks& op) {
  queue.pool.for_each(pass.rows, size_t{8} * op.input.width, [&](size_t row) {
    for (uint32_t i = 0; i < op.input.width; ++i) {
      if (op.operand) {
        op.operand[row][i] = op.result(row, i);
      } else {
        op.sums[row][i] += op.result(row, i);
      }
    }
  });
}

}  // namespace cpu

namespace cuda {
void run(const Queue& queue, const Pass& pass, const ConvolveBlocks& op);
}

}  // namespace tf::sdk
