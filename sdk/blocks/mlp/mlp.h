#pragma once

#include <optional>

#include "sdk/lowering/builder.h"
#include "sdk/ops/activation.h"

namespace tf::sdk {

// down(act(up x)), or with a gate down(act(gate x) * up x).
struct Mlp {
  Matrix up{};                             // [width, hidden]
  std::optional<Matrix> gate{};            // as up
  Matrix down{};                           // [hidden, width]
  std::optional<Activation> activation{};  // by default SiLU with a gate, and relu squared without

  void lower(Builder& build, const Operand& input, const Rows& output) const;

  Activation act() const { return activation.value_or(gate ? Activation::kSilu : Activation::kReluSquared); }
  // The input of `down`. With a `row_gate`, [rows, 1], each row is scaled by its sigmoid.
  Operand lower_up(Builder& build, const Operand& input, const Rows& row_gate = {}) const;
};

// The same from its GEMMs, which have their weights and inputs, and may be those of routed experts.
Operand lower_activation(Builder& build, const std::string& prefix, Activation act, Linear up,
                         std::optional<Linear> gate, const Rows& row_gate = {});

}  // namespace tf::sdk
