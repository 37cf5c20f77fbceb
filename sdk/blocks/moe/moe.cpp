#include "sdk/blocks/moe/moe.h"

#include <fmt/core.h>

#include "sdk/ops/combine.h"

namespace tf::sdk {
namespace {

void check(const Moe& moe) {
  const uint32_t experts = moe.router.rows;
  require(experts > 0 && moe.experts.size() == experts,
          fmt::format("{} routes to {} experts, but there are {}", moe.router.name, experts, moe.experts.size()));
  require(moe.expert_groups > 0 && experts % moe.expert_groups == 0 && moe.kept_groups <= moe.expert_groups &&
              moe.top_k > 0 && moe.top_k <= experts / moe.expert_groups * moe.kept_groups,
          fmt::format("{} cannot choose {} experts from {} of {} groups", moe.router.name, moe.top_k, moe.kept_groups,
                      moe.expert_groups));
  require(moe.latent_in.has_value() == moe.latent_out.has_value(), "a MoE has only one of latent_in and latent_out");
  require(!moe.shared_gate || (moe.shared && moe.shared_gate->rows == 1),
          "a MoE's shared_gate needs a shared expert, and has one row");
  const Mlp& first = moe.experts.front();
  for (const Mlp& expert : moe.experts) {
    if (expert.gate.has_value() == first.gate.has_value() && expert.act() == first.act()) continue;
    throw Error(TF_UNSUPPORTED, expert.up.name + "'s expert differs from the first in its gate or its activation");
  }
}

// A benchmark gets the share of bandwidth from these, and sees whether routing has collapsed. `experts.expected` is
// what `experts.distinct` would be under uniform routing: E (1 - (1 - k / E)^rows) for each round.
TallyReport report_experts(const Moe& moe) {
  const Mlp& one = moe.experts.front();
  const double bytes = one.up.stored_bytes() + one.down.stored_bytes() + (one.gate ? one.gate->stored_bytes() : 0);
  const double experts = moe.router.rows;
  return [=, top_k = moe.top_k](uint64_t distinct, std::span<const uint64_t> rounds, Counters& counters) {
    counters["round.bytes"] += bytes * distinct;
    counters["experts.distinct"] += distinct;
    double passed_over = 1;
    for (const uint64_t count : rounds.subspan(1)) {
      passed_over *= 1 - top_k / experts;
      counters["experts.layer_rounds"] += count;
      counters["experts.expected"] += count * experts * (1 - passed_over);
    }
  };
}

Route lower_route(Builder& build, const Moe& moe, const Rows& logits) {
  const float* bias = moe.router_bias.size > 0 ? build.floats("router_bias", moe.router_bias, logits.width)
                                               : build.floats(logits.width, [] { return std::vector<float>(); });
  const Route op{.logits = logits,
                 .bias = bias,
                 .scoring = moe.scoring,
                 .top_k = moe.top_k,
                 .expert_groups = moe.expert_groups,
                 .kept_groups = moe.kept_groups,
                 .normalize = moe.normalize_weights,
                 .scale = moe.routed_scale,
                 .distinct_experts = build.tally(report_experts(moe))};
  const Route planned = *build.add("route", op).as<Route>();
  build.trace("experts", "I32", planned.chosen, moe.top_k);
  return planned;
}

// One GEMM over all the experts' matrices that `pick` gives.
template <typename Pick>
Linear routed(Builder& build, const Moe& moe, const Route& route, const Operand& input, bool gather, const Pick& pick) {
  std::vector<Matrix> stack;
  for (const Mlp& expert : moe.experts) stack.push_back(pick(expert));
  require(stack[0].cols == input.width, stack[0].name + " does not fit its input");
  return {.weights = build.pack_stack(std::move(stack)), .input = input, .groups = route.groups, .gather = gather};
}

Operand lower_experts_up(Builder& build, const Moe& moe, const Route& route, const Operand& input) {
  const Linear up = routed(build, moe, route, input, true, [](const Mlp& expert) { return expert.up; });
  std::optional<Linear> gate;
  if (moe.experts[0].gate)
    gate = routed(build, moe, route, input, true, [](const Mlp& expert) { return *expert.gate; });
  return lower_activation(build, "experts.", moe.experts[0].act(), up, gate);
}

void lower_shared(Builder& build, const Moe& moe, const Operand& input, const Rows& output) {
  if (!moe.shared) return;
  const Rows gate = moe.shared_gate ? build.project("shared_gate", *moe.shared_gate, input) : Rows();
  build.accumulate("down_proj", moe.shared->down, moe.shared->lower_up(build, input, gate), output);
}

// All of the block up to the experts' activations, in the order that keeps a GPU busiest.
Operand lower_first_half(Builder& build, const Moe& moe, const Operand& input, const Rows& output, Route& route) {
  Linear router = build.linear(moe.router, input);
  router.sums = build.rows(moe.router.rows);
  Linear latent_in{.operand = input};
  if (moe.latent_in) {
    latent_in = build.linear(*moe.latent_in, input);
    latent_in.epilogue = Epilogue::kOperand;
    latent_in.operand = build.operand(moe.latent_in->rows);
  }
  Operand activated;
  const Steps routing = build.collect([&] { route = lower_route(build, moe, router.sums); });
  const Steps up = build.collect([&] { activated = lower_experts_up(build, moe, route, latent_in.operand); });
  const Steps shared = build.collect([&] { lower_shared(build, moe, input, output); });

  // Routing leaves the card nearly idle, so the way into the latent space and the shared expert run beside it.
  constexpr Passes kFewRows = kLoneRows | kNarrowRounds;
  const bool few_rows_apart = moe.latent_in && shared.size() == 2;
  const Passes usual = few_rows_apart ? kAllPasses & ~kFewRows : kAllPasses;
  if (moe.latent_in) build.place({build.make("latent_in", latent_in)}, usual, Branch::kSide, true);
  build.place({build.make("router", router)}, usual);
  build.place(routing, usual);
  build.place(up, usual, Branch::kMain, true);
  build.place(shared, usual, Branch::kSide, !moe.latent_in);
  if (!few_rows_apart) return activated;

  // With few rows, waiting for the side stream before the experts costs more than the overlap saves.
  router.overlap = Overlap::kLeader;
  latent_in.overlap = Overlap::kFollower;
  build.place({build.make("router", router), build.make("latent_in", latent_in)}, kFewRows);
  build.place({shared[0]}, kFewRows, Branch::kSide, true);
  build.place(routing, kFewRows);
  build.place({shared[1]}, kFewRows, Branch::kSide, true);
  build.place(up, kFewRows);
  return activated;
}

}  // namespace

void Moe::lower(Builder& build, const Operand& input, const Rows& output) const {
  check(*this);
  const size_t first_step = build.steps.size();
  Route route;
  const Operand activated = lower_first_half(build, *this, input, output, route);
  Linear down = routed(build, *this, route, activated, false, [](const Mlp& expert) { return expert.down; });
  down.sums = build.rows(down.weights.rows, top_k);
  build.add("experts.down_proj", down);

  // Whichever step adds to the output waits for the shared expert to have added first.
  Combine combine{.expert_rows = down.sums, .slots = route.slots, .weights = route.weights, .top_k = top_k};
  if (latent_out) {
    combine.operand = build.operand(down.sums.width);
    build.add("combine", combine);
    build.accumulate("latent_out", *latent_out, combine.operand, output).joins = true;
  } else {
    require(down.sums.width == output.width, experts[0].down.name + " does not fit its output");
    combine.sums = output;
    build.add("combine", combine).joins = true;
  }
  build.mark_stateless(first_step);
}

}  // namespace tf::sdk
