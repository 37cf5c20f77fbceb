// A model lowered onto one target: its steps, and all that the engine must know to run them.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "abi/generate.h"
#include "sdk/formats/packed.h"
#include "sdk/lowering/regions.h"
#include "sdk/program/step_builder.h"

namespace tf::sdk {

// Matrices of one shape and format, and where loading packs them.
struct MatrixStack {
  std::vector<Matrix> stored;
  PackedMatrix packed;
};

inline uint64_t stored_bytes(std::span<const MatrixStack* const> stacks) {
  uint64_t bytes = 0;
  for (const MatrixStack* stack : stacks) bytes += stack->stored.size() * stack->stored.front().stored_bytes();
  return bytes;
}

// The matrices of one checkpoint. Their buffer outlives a build, and is lent again to one with the same layout.
struct WeightSet {
  Arena arena;  // empty on the CPU, which reads the checkpoint in place
  std::deque<MatrixStack> stacks;
  std::string layout;
  uint64_t stored_bytes = 0;
};

// How a drafter proposes. Its steps are run again until the deepest proposal has its drafts, each time for the lanes
// that want more, as many positions further on, and with the tokens that the steps have left in the batch.
struct Proposal {
  Steps steps;
  uint32_t rows_per_lane = 1;  // its pending token, then `filler`; at most kMaxDraftDepth + 1
  int32_t filler = 0;
  uint32_t drafts_per_pass = 1;     // at most rows_per_lane
  const int32_t* drafts = nullptr;  // [lanes, drafts_per_pass]
  int32_t* kept = nullptr;          // not the drafter's to set: see KeepDrafts

  // More lanes than this propose in turns.
  uint32_t max_lanes(const Limits& limits) const { return std::min(limits.lanes, kMaxRoundRows / rows_per_lane); }
};

// For tf.inspect/1, by name.
using Counters = std::map<std::string, double>;
// Adds to the counters what follows from a total that a kernel keeps. rounds[n] is how many rounds had n rows.
using TallyReport = std::function<void(uint64_t total, std::span<const uint64_t> rounds, Counters& counters)>;

struct Program {
  // A round runs all four. A prefill runs the first three, and the head only for logprobs, on round_rows at a time.
  Steps embedding;
  Steps blocks;
  Steps follow;  // the drafter's; in a round it runs beside the head
  Steps head;
  Proposal proposal;
  // A round of up to so many rows runs these steps in place of those four, unless it is traced. They must give the same
  // bits, and leave the same state. The engine compares their first logits with those four's.
  std::map<uint32_t, Steps> own_rounds;

  Batch* batch = nullptr;
  uint32_t* page_table = nullptr;  // as Paged::table
  uint32_t pages_per_lane = 0;
  Rows residual;
  Rows logits;
  // For a round's rows, or as many of a prefill's.
  int32_t* tokens = nullptr;  // those that follow them: sampled, or a prompt's next
  tf_row_logprobs* row_logprobs = nullptr;
  Step logprobs;  // from `logits` and `tokens`
  // Only on a target that samples. A steered round runs the head's last step again, and may keep its logits aside.
  std::optional<Step> sample;
  Rows unsteered;

  WeightSet weights;
  WeightSet drafter_weights;
  Arena lane_state;
  Arena page_pool;
  // Each adds what later rows will read of a prefix. In this order they are a snapshot.
  std::vector<std::function<void(const Prefix&, Regions&)>> state;
  std::vector<Rows> recurrent_states;
  uint32_t prefill_chunk = 1;  // pieces store recurrent state only at multiples of this
  // Builds may exchange snapshots if the first is equal, and live lanes if both are.
  std::string state_shapes;
  std::string state_places;

  uint64_t* tallies = nullptr;  // one for each report
  std::vector<TallyReport> tally_reports;
  // What a round must move, less its routed experts: weights, and for each lane, recurrent state and tokens.
  uint64_t dense_bytes = 0;
  uint64_t recurrent_bytes = 0;
  uint64_t token_bytes = 0;

  // The steps of a round as lowering made them, or with others in place of the blocks'.
  Steps round(const Steps* other_blocks = nullptr) const {
    Steps all;
    for (const Steps* part : {&embedding, other_blocks != nullptr ? other_blocks : &blocks, &follow, &head})
      all.insert(all.end(), part->begin(), part->end());
    return all;
  }
};

}  // namespace tf::sdk
