#include "tests/tools/exactness/mixed_drafter.h"

#include <algorithm>
#include <utility>

namespace tf::testing {

MixedDrafter::MixedDrafter(core::LanguageInstance& instance, Dice& dice)
    : real_(instance),
      dice_(dice),
      vocab_size_(instance.plan().vocab_size),
      aims_(instance.config().lanes),
      keeps_(instance.plan().max_window_rows) {}

void MixedDrafter::start_afresh() { stream_offset_ += uint64_t{1} << 32; }

void MixedDrafter::propose(std::span<core::Proposal> proposals, core::RoundRoom room) noexcept {
  size_t real_count = 0;
  for (core::Proposal& proposal : proposals) {
    proposal.stream += stream_offset_;
    const Aim aim = std::exchange(aims_[proposal.lane], {});
    if (aim.stream == proposal.stream && aim.length + aim.keep == proposal.tokens.size()) ++keeps_[aim.keep - 1];
    if (!dice_.one_in(3)) continue;
    proposal.fixed_depth = dice_.between(0, 8);
    std::swap(proposal, proposals[real_count++]);
  }
  real_.propose(proposals.first(real_count), room);
  for (size_t i = 0; i < proposals.size(); ++i) {
    if (i >= real_count) replay(proposals[i], std::min(proposals[i].max_drafts, room.spare_rows));
    room.spare_rows -= static_cast<uint32_t>(proposals[i].drafts.size());
  }
}

void MixedDrafter::replay(core::Proposal& proposal, uint32_t max_drafts) {
  const auto truth = std::span(truths_[proposal.sampling->seed]).subspan(proposal.tokens.size());
  // Two tokens must be left over, or the keep would not be seen.
  const uint32_t most = std::clamp<uint32_t>(truth.size(), 3, max_drafts + 3) - 2;
  const auto rarest = std::min_element(keeps_.rend() - most, keeps_.rend());
  const uint32_t keep = dice_.one_in(2) ? dice_.between(1, std::min(most, 4U)) : keeps_.rend() - rarest;
  const uint32_t drafts = dice_.one_in(4) ? keep - 1 : dice_.between(keep - 1, max_drafts);
  proposal.drafts.assign(truth.begin(), truth.begin() + drafts);
  if (drafts >= keep) {
    int32_t& spoiled = proposal.drafts[keep - 1];
    spoiled = static_cast<int32_t>((spoiled + dice_.between(1, vocab_size_ - 1)) % vocab_size_);
  }
  aims_[proposal.lane] = {proposal.stream, proposal.tokens.size(), keep};
}

}  // namespace tf::testing
