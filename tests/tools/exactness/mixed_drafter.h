#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "core/serving/drafting/adaptive_drafter.h"
#include "tests/core/support/dice.h"

namespace tf::testing {

// Each round, leaves a lane to the real drafter or replays its plain reply with a seeded error. It aims the errors so
// that every keep count occurs, which no drafter of random weights would bring about.
class MixedDrafter final : public core::Drafter {
 public:
  MixedDrafter(core::LanguageInstance& instance, Dice& dice);

  // A prompt and its plain reply, for the requests that have this seed.
  void learn(uint64_t seed, std::vector<int32_t> tokens) { truths_[seed] = std::move(tokens); }
  // Forgets which streams are in the lanes.
  void start_afresh();
  // At k - 1, how often a window's first k rows were kept and then built on.
  const std::vector<uint32_t>& keeps() const { return keeps_; }

  void propose(std::span<core::Proposal> proposals, core::RoundRoom room) noexcept override;
  void round_took(uint32_t windows, uint32_t rows, double seconds) noexcept override {
    real_.round_took(windows, rows, seconds);
  }

 private:
  struct Aim {
    uint64_t stream = 0;
    size_t length = 0;
    uint32_t keep = 0;
  };

  void replay(core::Proposal& proposal, uint32_t max_drafts);

  core::AdaptiveDrafter real_;
  Dice& dice_;
  uint32_t vocab_size_;
  std::map<uint64_t, std::vector<int32_t>> truths_;
  std::vector<Aim> aims_;  // by lane
  std::vector<uint32_t> keeps_;
  // The real drafter tells streams apart by numbers that each batcher starts again.
  uint64_t stream_offset_ = 0;
};

}  // namespace tf::testing
