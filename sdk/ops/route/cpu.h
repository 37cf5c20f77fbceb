#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sdk/model/model.h"

namespace tf::sdk::cpu {

class Router {
 public:
  // Reads the routing settings and the bias of `moe`, which outlives it.
  explicit Router(const Moe& moe);

  // logits: [experts]. Fills experts and weights, both [top_k], best first. Even NaNs yield distinct, real experts.
  void route(std::span<const float> logits, std::span<uint32_t> experts, std::span<float> weights);

 private:
  void keep_best_groups();

  const Moe& moe_;
  std::vector<float> bias_;
  std::vector<float> merit_;
  std::vector<float> group_merit_;
  std::vector<uint32_t> candidates_;
  std::vector<uint32_t> groups_;
};

}  // namespace tf::sdk::cpu
