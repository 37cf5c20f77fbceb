#include "sdk/blocks/mlp/mlp.h"

#include "sdk/ops/linear/gated.h"

namespace tf::sdk {
namespace {

// Gives prefills one step in place of the last three, where that can be one kernel.
void fuse_gate_and_up(Builder& build, const std::string& prefix) {
  const std::span<Step> three = std::span(build.steps).last(3);
  const GatedLinear op{*three[0].as<Linear>(), *three[1].as<Linear>(), *three[2].as<Activate>()};
  if (!build.on_cuda() || !op.can_fuse() || std::ranges::any_of(three, &Step::replaced)) return;
  for (Step& step : three) step.passes &= ~kPrefills;
  build.add(prefix + "gate_and_up", op).passes = kPrefills;
}

}  // namespace

void Mlp::lower(Builder& build, const Operand& input, const Rows& output) const {
  const size_t first_step = build.steps.size();
  build.accumulate("down_proj", down, lower_up(build, input), output);
  build.mark_stateless(first_step);
}

Operand Mlp::lower_up(Builder& build, const Operand& input, const Rows& row_gate) const {
  const Linear up_gemm = build.linear(up, input);
  if (!gate) return lower_activation(build, "", act(), up_gemm, std::nullopt, row_gate);
  return lower_activation(build, "", act(), up_gemm, build.linear(*gate, input), row_gate);
}

Operand lower_activation(Builder& build, const std::string& prefix, Activation act, Linear up,
                         std::optional<Linear> gate, const Rows& row_gate) {
  const uint32_t width = up.weights.rows;
  const uint32_t slots = up.gather ? up.groups.top_k : 1;
  Activate op{.kind = act, .row_gate = row_gate, .output = build.operand(width, slots), .slots = slots};
  if (!gate && !row_gate && act == Activation::kReluSquared) {
    up.epilogue = Epilogue::kReluSquared;
    up.operand = op.output;
    build.add(prefix + "up_proj", up);
    return op.output;
  }

  op.input = up.sums = build.rows(width, slots);
  if (gate) {
    require(gate->weights.rows == width, gate->weights.stored->name + " is not as wide as " + up.weights.stored->name);
    op.factor = up.sums;
    op.input = gate->sums = build.rows(width, slots);
    if (!up.gather) {
      gate->overlap = Overlap::kLeader;
      up.overlap = Overlap::kFollower;
      gate->abreast = up.abreast = 2;
    }
    build.add(prefix + "gate_proj", *gate);
  }
  build.add(prefix + "up_proj", up);
  build.add(prefix + "activation", op);
  if (gate) fuse_gate_and_up(build, prefix);
  return op.output;
}

}  // namespace tf::sdk
