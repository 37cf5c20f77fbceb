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

Builder measure(const Model& model, const Target& target, Limits limits, uint32_t prefill_rows,
                const KernelSink& sink) {
  limits.prefill_rows = prefill_rows;
  Builder build(target.where, limits, model.max_context, {}, sink);
  model.lower(build, target.samples);
  return build;
}

std::string digest(const std::string& text) { return fmt::format("{:016x}", std::hash<std::string>()(text)); }

}  // namespace

Plan make_plan(const Model& model, const Target& target, const KernelSink& sink) {
  Limits limits = checked_limits(model, target);
  const uint32_t piece_rows = std::min(limits.prefill_rows, target.piece_rows);
  limits.prefill_rows -= limits.prefill_rows % piece_rows;
  const Builder build = measure(model, target, limits, piece_rows, sink);
  Growing lasting{build.lasting.peak()};
  Growing scratch{std::max(build.scratch.peak(), target.least_workspace)};
  if (const uint32_t more_rows = limits.prefill_rows - piece_rows; more_rows > 0) {
    // A peak is the largest of several sums that are linear in the rows, so it stays under the line between its ends.
    // The addend covers the arenas' alignment.
    const Builder widest = measure(model, target, limits, limits.prefill_rows, {});
    const auto slope = [&](const Growing& from, uint64_t to) {
      return (std::max(to, from.bytes) - from.bytes) / more_rows + 64;
    };
    lasting.row_bytes = slope(lasting, widest.lasting.peak());
    scratch.row_bytes = slope(scratch, widest.scratch.peak());
  }

  const Program& program = build.program;
  const std::string shapes = program.state_shapes + std::to_string(program.prefill_chunk);
  const auto bytes_of = [&](const WeightSet& set) { return build.on_cuda() ? set.arena.peak() : set.stored_bytes; };
  const auto layout_of = [](const WeightSet& set) { return fmt::format("{} {}", kPackedLayoutId, digest(set.layout)); };
  return {.limits = limits,
          .piece_rows = piece_rows,
          .prefill_chunk = program.prefill_chunk,
          .weight_bytes = bytes_of(program.weights) + bytes_of(program.drafter_weights),
          .workspace = {lasting.bytes + scratch.bytes, lasting.row_bytes + scratch.row_bytes},
          .lane_bytes = program.lane_state.peak(),
          .token_bytes = program.page_pool.peak() / kPageTokens,
          .packed_bytes = program.weights.arena.peak(),
          .drafter_packed_bytes = program.drafter_weights.arena.peak(),
          .lasting = lasting,
          .weights_layout = layout_of(program.weights),
          .drafter_weights_layout = layout_of(program.drafter_weights),
          .lane_layout = fmt::format("tf-sdk-lanes/{}/{}", kLaneLayoutVersion, digest(shapes + program.state_places)),
          .snapshot_format = fmt::format("tf-sdk/{}/{}/{}", kSnapshotVersion, target.name, digest(shapes))};
}

}  // namespace tf::sdk
