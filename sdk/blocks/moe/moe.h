#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sdk/blocks/mlp/mlp.h"
#include "sdk/ops/route/route.h"

namespace tf::sdk {

// A mixture of experts, which are all alike in shape, formats, gate and activation. It has no state.
struct Moe {
  uint32_t top_k = 0;
  uint32_t expert_groups = 1;
  uint32_t kept_groups = 1;
  bool normalize_weights = true;  // the chosen experts' scores are divided by their sum
  float routed_scale = 1;
  Matrix router{};                     // [experts, hidden]
  Vector router_bias{};                // [experts], or absent: moves the choice, not the weights
  std::optional<Matrix> latent_in{};   // [latent, hidden]: the routed experts work in this space
  std::optional<Matrix> latent_out{};  // [hidden, latent]; both or neither
  std::vector<Mlp> experts{};
  std::optional<Mlp> shared{};
  std::optional<Matrix> shared_gate{};  // [1, hidden]: its sigmoid scales the shared expert
  Scoring scoring = Scoring::kSigmoid;

  void lower(Builder& build, const Operand& input, const Rows& output) const;
};

}  // namespace tf::sdk
