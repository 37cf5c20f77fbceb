#pragma once

#include <functional>
#include <map>
#include <string>

#include "sdk/engine/loaded_model.h"

namespace tf::sdk {

// Runs a round's steps: as a graph where the target has them, and the plugin's own where it has given some.
//
// Those will meet cards that their author has never seen. So no token comes from one of Program::own_rounds before it
// has once given the default's logits, bit for bit. If it does not, or is slower, the default serves from then on.
class RoundGraphs {
 public:
  // `model` outlives it.
  RoundGraphs(const LoadedModel& model, const Limits& limits, uint32_t lanes);

  // Queues the round, whose first `bytes` in host memory are sent to the target.
  void run(Batch& batch, size_t bytes);

 private:
  struct Round {
    const Steps* steps = nullptr;
    std::function<void()> graph;
  };
  struct OwnRound : Round {
    bool trusted = false;
  };

  void launch(const Round& round, const Batch& batch) const;
  // Empty if there is none.
  std::string fault_of(const Round& own, const Round& usual, Batch batch, size_t bytes) const;

  const LoadedModel& model_;
  const Program& program_;
  Backend& backend_;
  const Steps default_;
  // By the most rows that each takes.
  std::map<uint32_t, Round> rounds_;
  std::map<uint32_t, OwnRound> own_;
};

}  // namespace tf::sdk
