#include "sdk/targets/cuda/proposer.h"

#include <algorithm>
#include <array>
#include <vector>

#include "sdk/targets/cuda/describe.h"
#include "sdk/targets/cuda/transfer.h"

namespace tf::sdk::cuda {

// What one graph launch is sent and gives back. All of a proposal's are queued at once, so each has its own.
struct Proposer::Step {
  Batch batch;
  Batch second_batch;
  std::array<int32_t, kMaxRoundRows> drafts;
};

Proposer::Proposer(const Model& model, const Program& program, const tf_device& device, uint32_t lanes,
                   const Queue& main, const Queue& side)
    : lilicorr_(std::get_if<LiLiCorr>(&model.drafter)),
      program_(program),
      main_(main),
      steps_(device, kMaxDraftDepth * sizeof(Step), TF_MEMORY_PINNED) {
  std::vector<const Launch*> launches;
  launches.reserve(program.propose.launches.size());
  for (const Launch& launch : program.propose.launches) launches.push_back(&launch);
  for (const uint32_t most : {1U, 2U, 4U, 8U, 12U, kMaxLanes}) {
    graphs_.try_emplace(most, launches, pass(std::min(most, lanes)), main, side);
    if (most >= lanes) break;
  }
}

void Proposer::propose(std::span<const Run> proposals, const TraceSink& trace) {
  for (const Run& run : proposals) send_pages(program_, run.lane, run.pages, run.position, main_.stream);
  if (lilicorr_ != nullptr) {
    propose_blocks(proposals, trace);
  } else {
    propose_steps(proposals, trace);
  }
}

void Proposer::propose_blocks(std::span<const Run> proposals, const TraceSink& trace) {
  const auto lanes = static_cast<uint32_t>(proposals.size());
  const size_t block_rows = lilicorr_->block_rows;
  std::vector<int32_t> tokens(lanes * block_rows, lilicorr_->mask_token);
  std::vector<Run> blocks(proposals.begin(), proposals.end());
  for (size_t i = 0; i < lanes; ++i) {
    tokens[i * block_rows] = blocks[i].tokens.front();
    blocks[i].tokens = std::span(tokens).subspan(i * block_rows, block_rows);
  }
  Step& step = *steps_.as<Step>();
  copy(program_.batch, &step.batch, describe(blocks, step.batch));
  step.second_batch.rows = lanes * lilicorr_->nodes();
  step.second_batch.run_count = 0;
  copy(program_.second_batch, &step.second_batch, offsetof(Batch, runs));
  run(lanes, trace, "");
  copy(step.drafts.data(), program_.drawn, sizeof(step.drafts));
  wait(main_.stream, "drafting");
  for (size_t i = 0; i < lanes; ++i) {
    std::copy_n(&step.drafts[i * lilicorr_->slots()], proposals[i].proposal->depth, proposals[i].proposal->drafts);
  }
}

// Lanes drop off the end of the batch as they reach their depths, so the others keep their rows, where each step
// leaves the next one's tokens.
void Proposer::propose_steps(std::span<const Run> proposals, const TraceSink& trace) {
  Step* steps = steps_.as<Step>();
  std::vector<Run> runs(proposals.begin(), proposals.end());
  for (uint32_t depth = 0; !runs.empty(); ++depth) {
    Step& step = steps[depth];
    const auto lanes = static_cast<uint32_t>(runs.size());
    const size_t with_tokens = describe(runs, step.batch);
    copy(program_.batch, &step.batch, depth == 0 ? with_tokens : offsetof(Batch, tokens));
    describe(runs, step.second_batch);
    for (uint32_t i = 0; i < lanes; ++i) --step.second_batch.runs[i].position;
    copy(program_.second_batch, &step.second_batch, offsetof(Batch, tokens));
    run(lanes, trace, "draft.step." + std::to_string(depth) + ".");
    copy(step.drafts.data(), tokens_of(program_.batch), lanes * sizeof(int32_t));

    for (Run& run : runs) ++run.position;
    std::erase_if(runs, [&](const Run& run) { return run.proposal->depth == depth + 1; });
  }
  wait(main_.stream, "drafting");
  for (size_t i = 0; i < proposals.size(); ++i) {
    const tf_proposal& proposal = *proposals[i].proposal;
    for (uint32_t depth = 0; depth < proposal.depth; ++depth) proposal.drafts[depth] = steps[depth].drafts[i];
  }
}

void Proposer::run(uint32_t lanes, const TraceSink& trace, const std::string& prefix) const {
  if (trace) {
    run_launches(program_.propose, pass(lanes), main_, trace, prefix);
  } else {
    graphs_.lower_bound(lanes)->second.launch(main_.stream);
  }
}

Pass Proposer::pass(uint32_t lanes) const {
  return {Role::kDecode, lanes * (lilicorr_ != nullptr ? lilicorr_->block_rows : 1), lanes, program_.batch};
}

void Proposer::copy(void* to, const void* from, size_t bytes) const {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, main_.stream), "drafting");
}

}  // namespace tf::sdk::cuda
