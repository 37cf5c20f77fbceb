#pragma once

#include <cstddef>
#include <vector>

#include "sdk/model/model.h"

namespace tf::sdk::cpu {

class MambaScan {
 public:
  // `mamba` outlives it.
  explicit MambaScan(const Mamba& mamba);

  // One row of one head. conv: [conv width]; dt: [heads], raw; y: [heads, head_dim].
  // The state, [heads, head_dim, state_size], is read from `before` and written to `after`, which may be the same.
  void step(size_t head, const float* conv, const float* dt, const float* before, float* after, float* y) const;

 private:
  const Mamba& mamba_;
  std::vector<float> dt_bias_;
  std::vector<float> rate_;  // A = -exp(A_log)
  std::vector<float> skip_;
};

}  // namespace tf::sdk::cpu
