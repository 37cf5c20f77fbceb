#pragma once

#include <algorithm>
#include <span>

#include "sdk/program/step_builder.h"

namespace tf::sdk {

// The weighted sum of each row's experts, best first: into `operand` if there is one, else added to `sums`.
struct Combine {
  static constexpr const char* kName = "combine";

  Rows expert_rows{};               // [slots, width]
  const uint32_t* slots = nullptr;  // [rows, top_k]
  const float* weights = nullptr;   // [rows, top_k]
  uint32_t top_k = 0;
  Operand operand{};
  Rows sums{};

  void plan(StepBuilder& build) const {
    build.need_at_most("routing with experts per token", top_k, 32);  // a warp's threads hold one each
    if (build.on_cuda()) build.name_kernel("routing", "combine_experts");
  }
};

namespace cpu {

inline void run(const Queue& queue, const Pass& pass, const Combine& op) {
  queue.pool.for_each(pass.rows, size_t{op.top_k} * op.expert_rows.width, [&](size_t row) {
    const std::span<float> out = op.operand ? op.operand[row] : op.sums[row];
    if (op.operand) std::ranges::fill(out, 0.0F);
    for (size_t choice = row * op.top_k; choice < (row + 1) * op.top_k; ++choice) {
      const std::span<const float> values = op.expert_rows[op.slots[choice]];
      const float weight = op.weights[choice];
      for (size_t i = 0; i < out.size(); ++i) out[i] += weight * values[i];
    }
  });
}

}  // namespace cpu

namespace cuda {
void run(const Queue& queue, const Pass& pass, const Combine& op);
}

}  // namespace tf::sdk
