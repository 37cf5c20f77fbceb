#include "sdk/engine/proposer.h"

#include <utility>
#include <vector>

#include "sdk/ops/keep_drafts.h"

namespace tf::sdk {

Proposer::Proposer(const LoadedModel& model, uint32_t lanes)
    : model_(model),
      proposal_(model.program().proposal),
      lanes_(lanes),
      batches_(model.backend().host_array<Batch>(kMaxDraftDepth)),
      kept_(model.backend().host_array<int32_t>(size_t{lanes} * KeepDrafts::kPlaces)) {
  for (const uint32_t count : {1U, 2U, 4U, 8U, 12U, 16U, 24U, 32U, 64U, 128U, kMaxLanes}) {
    const uint32_t most = std::min(count, lanes);
    if (auto graph = model.backend().record(proposal_.steps, pass(most))) graphs_.emplace(most, std::move(graph));
    if (most == lanes) break;
  }
}

void Proposer::propose(std::span<const Run> proposals) const {
  for (size_t first = 0; first < proposals.size(); first += lanes_) {
    propose_together(proposals.subspan(first, std::min<size_t>(lanes_, proposals.size() - first)));
  }
}

// It waits for the device once. Lanes drop off the end of the batch as they reach their depths, so the others keep
// their rows, where each pass leaves the next one's tokens.
void Proposer::propose_together(std::span<const Run> proposals) const {
  const size_t rows = proposal_.rows_per_lane;
  const uint32_t per_pass = proposal_.drafts_per_pass;
  std::vector<int32_t> tokens(proposals.size() * rows, proposal_.filler);
  std::vector<Run> runs(proposals.begin(), proposals.end());
  for (size_t i = 0; i < runs.size(); ++i) {
    model_.send_pages(runs[i].lane, runs[i].pages, runs[i].position);
    tokens[i * rows] = runs[i].tokens.front();
    runs[i].tokens = std::span(tokens).subspan(i * rows, rows);
  }

  Backend& backend = model_.backend();
  for (uint32_t index = 0, sent = 0; !runs.empty(); ++index) {
    if (std::exchange(sent, runs.size()) != runs.size()) {
      const size_t with_tokens = fill_batch(runs, batches_[index]);
      backend.copy({model_.program().batch, &batches_[index], index == 0 ? with_tokens : offsetof(Batch, tokens)});
    }
    run(runs.size(), index);
    for (Run& run : runs) run.position += per_pass;
    std::erase_if(runs, [&](const Run& run) { return run.proposal->depth <= (index + 1) * per_pass; });
  }
  backend.copy({kept_, proposal_.kept, proposals.size() * KeepDrafts::kPlaces * sizeof(int32_t)});
  backend.wait("drafting");

  for (size_t i = 0; i < proposals.size(); ++i) {
    const tf_proposal& proposal = *proposals[i].proposal;
    for (uint32_t depth = 0; depth < proposal.depth; ++depth) {
      proposal.drafts[depth] = kept_[KeepDrafts::place(i, proposals[i].position + depth)];
    }
  }
}

Pass Proposer::pass(uint32_t lanes) const {
  return {Role::kDecode, lanes * proposal_.rows_per_lane, lanes, model_.program().batch};
}

void Proposer::run(uint32_t lanes, uint32_t index) const {
  if (!graphs_.empty() && !model_.trace) return graphs_.lower_bound(lanes)->second();
  const bool in_steps = proposal_.rows_per_lane == 1;
  model_.run(proposal_.steps, pass(lanes), in_steps ? "draft.step." + std::to_string(index) + "." : "draft.");
}

}  // namespace tf::sdk
