#include "core/serving/drafting/adaptive_drafter.h"

#include <algorithm>
#include <bit>

#include "core/device/sampler.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

constexpr double kUsualWeight = 0.05;
// The share of decoding time that may go on finding out whether an idle drafter has become useful.
constexpr double kTrialShare = 0.02;

// The tokens that an offer's worthwhile rows bring, less what those rows cost in tokens.
double worth(const Offer& offer, double row_price) {
  double sum = 0;
  for (const double chance : offer.chances) sum += std::max(0.0, chance - row_price);
  return sum;
}

}  // namespace

AdaptiveDrafter::AdaptiveDrafter(LanguageInstance& instance)
    : instance_(instance),
      max_depth_(instance.max_depth()),
      lanes_(instance.config().lanes),
      costs_(instance.config().lanes + 1),
      rows_seen_(instance.plan().max_round_rows + 1) {}

void AdaptiveDrafter::propose(std::span<Proposal> proposals, RoundRoom room) {
  std::vector<const Proposal*> adaptive;
  for (const Proposal& proposal : proposals) {
    catch_up(proposal);
    Lane& lane = lanes_[proposal.lane];
    lane.from_plugin = plugin_serves(proposal);
    lane.depth = std::min({proposal.fixed_depth, proposal.max_drafts, room.spare_rows});
    if (lane.from_plugin) lane.depth = std::min(lane.depth, max_depth_);
    room.rows += lane.depth;
    room.spare_rows -= lane.depth;
    if (proposal.fixed_depth == 0) adaptive.push_back(&proposal);
  }
  if (room.spare_rows > 0 && costs_with(room.windows).round.known()) {
    choose(adaptive, room);
    add_trial(adaptive, room);
  }
  for (Proposal& proposal : proposals) {
    const Lane& lane = lanes_[proposal.lane];
    if (!lane.from_plugin) proposal.drafts = lane.lookup.drafts(proposal.tokens, lane.depth);
  }
  ask_plugin(proposals, room.windows);
}

void AdaptiveDrafter::round_took(uint32_t windows, uint32_t rows, double seconds) noexcept {
  // The first round of a size may be building its graph.
  if (rows_seen_[rows]) costs_with(windows).round.record(static_cast<double>(rows) / windows - 1, seconds);
  rows_seen_[rows] = true;
}

// A crowd's size changes with nearly every round, so sizes within a sixteenth of each other share what they learn.
Costs& AdaptiveDrafter::costs_with(uint32_t windows) {
  const uint32_t step = std::max(1U, std::bit_floor(windows) / 16);
  return costs_[windows / step * step];
}

void AdaptiveDrafter::catch_up(const Proposal& proposal) {
  Lane& lane = lanes_[proposal.lane];
  if (lane.stream != proposal.stream) {
    lane = {};
    lane.acceptance = Acceptance(max_depth_, usual_acceptance_);
    lane.stream = proposal.stream;
  }
  lane.lookup.follow(proposal.tokens);
  lane.acceptance.fade();
  if (lane.drafts.empty()) return;
  const auto first_wrong = std::ranges::mismatch(lane.drafts, proposal.tokens.subspan(lane.drafted_at)).in1;
  const auto accepted = static_cast<uint32_t>(first_wrong - lane.drafts.begin());
  lane.acceptance.record(static_cast<uint32_t>(lane.drafts.size()), accepted);
  usual_acceptance_ += kUsualWeight * ((accepted > 0 ? 1 : 0) - usual_acceptance_);
  if (accepted > 0) trial_allowance_ += lane.trial_refund;
  lane.trial_refund = 0;
  lane.drafts.clear();
}

// A proposal costs about the same for one lane as for all, so there are two plans: with it and without.
void AdaptiveDrafter::choose(std::span<const Proposal* const> proposals, const RoundRoom& room) {
  const Costs& costs = costs_with(room.windows);
  const double row_price = room.windows * (costs.round_seconds(room, 1) / costs.round_seconds(room, 0) - 1);
  std::vector<Offer> copies;
  std::vector<Offer> mixed;
  for (const Proposal* proposal : proposals) {
    const Lane& lane = lanes_[proposal->lane];
    const Offer& copy = copies.emplace_back(Offer{false, lane.lookup.chances(proposal->max_drafts)});
    const Offer own{true,
                    lane.acceptance.chances(plugin_serves(*proposal) ? proposal->max_drafts : 0, usual_acceptance_)};
    mixed.push_back(worth(own, row_price) > worth(copy, row_price) ? own : copy);
  }
  const Depths without = choose_depths(copies, room, costs);
  const Depths with = choose_depths(mixed, room, costs);
  const bool mixes = with.tokens_per_second > without.tokens_per_second;
  for (size_t i = 0; i < proposals.size(); ++i) {
    Lane& lane = lanes_[proposals[i]->lane];
    lane.from_plugin = mixes && mixed[i].from_plugin;
    lane.depth = (mixes ? with : without).by_offer[i];
  }
}

// While the plugin's drafter is not worth asking, lanes with no drafts save up for a trial of one draft each. A trial
// that succeeds pays back what it saved, so the next follows at once.
void AdaptiveDrafter::add_trial(std::span<const Proposal* const> proposals, const RoundRoom& room) {
  std::vector<Lane*> idle;
  size_t drafts = 0;
  for (const Proposal* proposal : proposals) {
    Lane& lane = lanes_[proposal->lane];
    if (lane.from_plugin && lane.depth > 0) return;
    drafts += lane.depth;
    if (lane.depth == 0 && plugin_serves(*proposal)) idle.push_back(&lane);
  }
  idle.resize(std::min(idle.size(), room.spare_rows - drafts));
  if (idle.empty()) return;

  const Costs& costs = costs_with(room.windows);
  const double round_seconds = costs.round_seconds(room, drafts);
  const double price = costs.proposal.at(0) + costs.round_seconds(room, drafts + idle.size()) - round_seconds;
  trial_allowance_ = std::min(trial_allowance_ + kTrialShare * round_seconds, 2 * price);
  if (trial_allowance_ < price) return;
  trial_allowance_ -= price;
  for (Lane* lane : idle) {
    lane->from_plugin = true;
    lane->depth = 1;
    lane->trial_refund = round_seconds / room.windows;
  }
}

void AdaptiveDrafter::ask_plugin(std::span<Proposal> proposals, uint32_t windows) {
  std::vector<tf_sampling> samplings(proposals.size());
  std::vector<tf_proposal> requests(proposals.size());
  std::vector<const tf_proposal*> batch;
  uint32_t deepest = 0;
  for (size_t i = 0; i < proposals.size(); ++i) {
    Proposal& proposal = proposals[i];
    const Lane& lane = lanes_[proposal.lane];
    if (!lane.from_plugin || lane.depth == 0) continue;
    proposal.drafts.resize(lane.depth);
    samplings[i] = to_abi(*proposal.sampling);
    requests[i] = {TF_PROPOSAL_SIZE, proposal.lane, proposal.tokens.back(),
                   lane.depth,       &samplings[i], proposal.drafts.data()};
    batch.push_back(&requests[i]);
    deepest = std::max(deepest, lane.depth);
  }
  if (batch.empty()) return;
  try {
    const double seconds = instance_.propose(batch);
    const bool is_first_of_its_size = batches_seen_.emplace(batch.size(), deepest).second;
    if (!is_first_of_its_size) costs_with(windows).proposal.record(deepest - 1, seconds);
  } catch (const PluginError& error) {
    // The unfilled drafts stay, since their pages may have been taken; like any others they change no token.
    log_error("the drafter failed, and will not be asked again: {}", error.what());
    max_depth_ = 0;
    return;
  }
  for (const Proposal& proposal : proposals) {
    Lane& lane = lanes_[proposal.lane];
    if (!lane.from_plugin) continue;
    lane.drafts = proposal.drafts;
    lane.drafted_at = proposal.tokens.size();
  }
}

}  // namespace tf::core
