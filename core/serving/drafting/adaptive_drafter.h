#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "core/plugins/language_instance.h"
#include "core/serving/drafting/acceptance.h"
#include "core/serving/drafting/depths.h"
#include "core/serving/drafting/prompt_lookup.h"
#include "core/serving/lanes/drafter.h"

namespace tf::core {

// Gives each lane drafts from the plugin's drafter, if one is loaded, or from prompt lookup. It picks the source and
// the depth that measured acceptance rates and round times say will be fastest.
class AdaptiveDrafter final : public Drafter {
 public:
  explicit AdaptiveDrafter(LanguageInstance& instance);

  void propose(std::span<Proposal> proposals, RoundRoom room) override;
  void round_took(uint32_t windows, uint32_t rows, double seconds) noexcept override;

 private:
  struct Lane {
    uint64_t stream = 0;
    PromptLookup lookup;
    Acceptance acceptance;
    // The plugin's last drafts, until it is known how they fared.
    std::vector<int32_t> drafts;
    size_t drafted_at = 0;
    double trial_refund = 0;  // the seconds that a trial's draft saves if it is right
    // This round's choice.
    bool from_plugin = false;
    uint32_t depth = 0;
  };

  Costs& costs_with(uint32_t windows);
  void catch_up(const Proposal& proposal);
  void choose(std::span<const Proposal* const> proposals, const RoundRoom& room);
  void add_trial(std::span<const Proposal* const> proposals, const RoundRoom& room);
  void ask_plugin(std::span<Proposal> proposals, uint32_t windows);
  bool plugin_serves(const Proposal& proposal) const { return max_depth_ > 0 && proposal.tokens.size() > 1; }

  LanguageInstance& instance_;
  uint32_t max_depth_;  // of the plugin's drafter; 0 without one
  std::vector<Lane> lanes_;
  std::vector<Costs> costs_;                            // see costs_with
  std::vector<bool> rows_seen_;                         // by a round's rows
  std::set<std::pair<size_t, uint32_t>> batches_seen_;  // lanes and depth
  double usual_acceptance_ = 0.7;                       // of the plugin's first drafts, over all streams
  double trial_allowance_ = 0;                          // seconds
};

}  // namespace tf::core
