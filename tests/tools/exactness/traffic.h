#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/serving/lanes/batcher.h"
#include "tests/core/support/dice.h"
#include "tests/tools/exactness/mixed_drafter.h"

namespace tf::testing {

// A request, and its reply when run solo, plain and fresh.
struct Case {
  std::vector<int32_t> prompt;
  uint32_t trunk_tokens = 0;  // that it shares with other cases
  core::Sampling sampling;
  std::vector<int32_t> reply;
  std::vector<uint64_t> row_hashes;  // of the logits that each token was drawn from
  std::vector<uint64_t> logprob_hashes;
  std::vector<uint64_t> prompt_logprob_hashes;  // of a short prompt
};

struct Coverage {
  uint64_t requests = 0;
  uint64_t prompt_rows = 0;  // read, for the references too
  uint64_t rows = 0;         // compared
  uint64_t cancels = 0;
  uint64_t lane_evictions = 0;
  uint64_t cache_hits = 0;
  uint64_t reread_hits = 0;  // on a state that was read when idle
  uint64_t drafted = 0;
  uint64_t accepted = 0;
  uint64_t shared_prefixes = 0;  // hits on the state of a prompt that came at the same time
  uint64_t logprobs = 0;
  uint64_t prompt_logprobs = 0;
  uint32_t most_lanes = 0;  // that were decoding
};

// Runs cases through the batcher. Throws std::runtime_error, saying where, when a row differs from its reference.
class Traffic {
 public:
  Traffic(core::LanguageInstance& instance, Dice& dice) : instance_(instance), dice_(dice), drafter_(instance, dice) {}

  // Draws the sampling, and works out the reference.
  Case make_case(std::vector<int32_t> prompt, uint32_t trunk_tokens, uint32_t reply_tokens);
  // Each case `repeats` times, with seeded arrivals, marks, drafts and cancels. A `tight` pool forces evictions.
  void run(std::span<const Case> cases, uint32_t repeats, bool tight, core::PromptCache& cache);
  // `count` requests at once, for each case in turn. The cache has seen none of them.
  void run_together(std::span<const Case> cases, uint32_t count, bool with_drafts, core::PromptCache& cache);
  // `second` starts with the prompt and reply of `first`, and comes after an idle spell.
  void run_turns(const Case& first, const Case& second, core::PromptCache& cache);

  const Coverage& coverage() const { return coverage_; }
  const std::vector<uint32_t>& keeps() const { return drafter_.keeps(); }

 private:
  std::unique_ptr<core::Stream> make_stream(const Case& test);
  void step(core::Batcher& batcher);
  void drain(core::Batcher& batcher);

  core::LanguageInstance& instance_;
  Dice& dice_;
  MixedDrafter drafter_;
  Coverage coverage_;
  uint64_t seeds_ = 0;
};

}  // namespace tf::testing
