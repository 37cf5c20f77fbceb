#include "sdk/engine/plan.h"

#include <fmt/core.h>

namespace tf::sdk {
namespace {

// These change whenever the engine, or an op, lays out the same shapes in another way.
constexpr int kLaneLayoutVersion = 2;
constexpr int kSnapshotVersion = 2;

Limits checked_limits(const Model& model, const Target& target) {
  const auto check = [](const char* name, uint32_t value, uint32_t least, uint32_t most) {
    require(value >= least && value <= most,
            fmt::format("the limit {} can be {} to {}, not {}", name, least, most, value));
  };
  Limits limits = model.limits;
  if (limits.prefill_rows == 0) limits.prefill_rows = target.prefill_rows;
  check("lanes", limits.lanes, 1, kMaxLanes);
  check("round_rows", limits.round_rows, limits.lanes, kMaxRoundRows);
  check("window_rows", limits.window_rows, 1, std::min(limits.round_rows, kMaxWindowRows));
  check("prefill_rows", limits.prefill_rows, 1, kMaxPrefillRows);
  if (model.drafter) check("on drafts", model.drafter.max_depth, 1, kMaxDraftDepth);
  return limits;
}

std::string digest(const std::string& text) { return fmt::format("{:016x}", std::hash<std::string>()(text)); }

}  // namespace

Plan make_plan(const Model& model, const Target& target, const KernelSink& sink) {
  Builder build(target.where, checked_limits(model, target), model.max_context, {}, sink);
  model.lower(build, target.samples);
  const Program& program = build.program;
  const auto bytes_of = [&](const WeightSet& set) { return build.on_cuda() ? set.arena.peak() : set.stored_bytes; };
  const auto layout_of = [](const WeightSet& set) { return fmt::format("{} {}", kPackedLayoutId, digest(set.layout)); };
  return {
      .limits = build.limits,
      .weight_bytes = bytes_of(program.weights) + bytes_of(program.drafter_weights),
      .workspace_bytes = std::max(build.lasting.peak() + build.scratch.peak(), target.least_workspace),
      .lane_bytes = program.lane_state.peak(),
      .token_bytes = program.page_pool.peak() / kPageTokens,
      .packed_bytes = program.weights.arena.peak(),
      .drafter_packed_bytes = program.drafter_weights.arena.peak(),
      .lasting_bytes = build.lasting.peak(),
      .weights_layout = layout_of(program.weights),
      .drafter_weights_layout = layout_of(program.drafter_weights),
      .lane_layout =
          fmt::format("tf-sdk-lanes/{}/{}", kLaneLayoutVersion, digest(program.state_shapes + program.state_places)),
      .snapshot_format = fmt::format("tf-sdk/{}/{}/{}", kSnapshotVersion, target.name, digest(program.state_shapes))};
}

}  // namespace tf::sdk
