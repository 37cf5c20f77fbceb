#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>

#include "sdk/engine/target.h"
#include "sdk/model/footprint.h"

namespace tf::sdk {

using CounterSink = std::function<void(const char* name, double value)>;

// Totals over all rounds, from which a benchmark gets the share of bandwidth and sees whether routing has collapsed.
//
//   rounds, round.rows
//   round.bytes           what the rounds had to move: dense weights, each distinct expert once, each lane's recurrent
//                         state in and out, and its keys and values
//   experts.layer_rounds  rounds times the blocks that route
//   experts.distinct      different experts run, summed over those
//   experts.expected      the same under uniform routing: E (1 - (1 - k / E)^rows)
class RoundCounters {
 public:
  // `model` outlives it.
  explicit RoundCounters(const Model& model) : model_(model), footprint_(footprint(model)) {}

  void add(std::span<const Run> windows);
  void report(const Executor& executor, const CounterSink& sink) const;

 private:
  const Model& model_;
  Footprint footprint_;
  uint64_t bytes_less_experts_ = 0;
  std::array<uint64_t, kMaxRoundRows + 1> rounds_by_rows_{};
};

}  // namespace tf::sdk
