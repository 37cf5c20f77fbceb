#pragma once

#include <functional>
#include <map>
#include <span>

#include "sdk/engine/loaded_model.h"

namespace tf::sdk {

// Runs a drafter's Proposal.
class Proposer {
 public:
  // `model` outlives it. `lanes` is how many propose at once.
  Proposer(const LoadedModel& model, uint32_t lanes);

  // The deepest proposal comes first.
  void propose(std::span<const Run> proposals) const;

 private:
  void propose_together(std::span<const Run> proposals) const;
  Pass pass(uint32_t lanes) const;
  void run(uint32_t lanes, uint32_t index) const;

  const LoadedModel& model_;
  const Proposal& proposal_;
  uint32_t lanes_;
  // In the backend's host memory. All of a proposal's passes are queued at once, so each has a batch of its own.
  Batch* batches_;
  int32_t* kept_;
  std::map<uint32_t, std::function<void()>> graphs_;  // by the most lanes that each serves; none on the CPU
};

}  // namespace tf::sdk
