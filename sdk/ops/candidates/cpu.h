#pragma once

#include <cstdint>
#include <span>

#include "sdk/ops/rows.h"

namespace tf::sdk::cpu {

// One slot's best tokens, the lower id first in a tie and NaNs last.
struct Candidates {
  std::span<int32_t> tokens;
  std::span<float> log_probs;
  Rows features;  // [candidates, 5]
};

// `gain` and `bias` are those of the features' LayerNorm.
void top_candidates(std::span<const float> logits, std::span<const float> gain, std::span<const float> bias,
                    const Candidates& out);

}  // namespace tf::sdk::cpu
