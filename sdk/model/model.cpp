#include "sdk/model/model.h"

#include <fmt/core.h>

#include "sdk/ops/embed.h"
#include "sdk/ops/keep_drafts.h"
#include "sdk/ops/logprobs.h"
#include "sdk/ops/rms_norm.h"
#include "sdk/ops/sample/sample.h"

namespace tf::sdk {
namespace {

void lower_embedding(Builder& build, const Model& model) {
  require(model.embeddings.rows >= model.vocab(),
          fmt::format("{} has fewer rows than the head's {} tokens", model.embeddings.name, model.vocab()));
  const Rows& x = build.program.residual;
  build.add("embed", Embed{.table = build.pack_stack({model.embeddings}), .output = x});
  if (model.finish_embedding) model.finish_embedding.lower(build, x);
}

void lower_head(Builder& build, const Head& head, bool samples) {
  Program& program = build.program;
  Linear projection = build.linear(head.projection, head.norm.lower(build, program.residual));
  program.logits = projection.sums = build.rows(head.projection.rows);
  build.add("lm_head", projection);
  if (head.finish) head.finish.lower(build, program.logits);
  program.tokens = build.lasting.take<int32_t>(build.max_rows);
  program.row_logprobs = build.lasting.take<tf_row_logprobs>(build.max_rows);
  program.logprobs = build.make("logprobs", Logprobs{program.logits, program.tokens, program.row_logprobs});
  if (!samples) return;
  program.unsteered = build.rows(program.logits.width);
  program.sample = build.make("sample", Sample{.logits = program.logits, .tokens = program.tokens});
  build.place({*program.sample}, kAllPasses & ~kPrefills);
}

void check_drafter(const Builder& build, size_t states_of_model) {
  const Proposal& proposal = build.program.proposal;
  require(build.program.recurrent_states.size() == states_of_model,
          "a drafter keeps its state by position, and none that is recurrent");
  require(!proposal.steps.empty() && proposal.drafts != nullptr, "the drafter's proposal has no steps or no drafts");
  require(proposal.drafts_per_pass >= 1 && proposal.drafts_per_pass <= proposal.rows_per_lane &&
              proposal.rows_per_lane <= kMaxDraftDepth + 1,
          fmt::format("a drafter's pass cannot give {} drafts from {} rows a lane", proposal.drafts_per_pass,
                      proposal.rows_per_lane));
}

}  // namespace

Operand RmsNormLayer::lower(Builder& build, const Rows& input) const {
  require(gain.size > 0, build.stage_prefix + "norm is absent");
  const RmsNorm op{input, build.floats("norm", gain, input.width), build.norm_epsilon, build.operand(input.width)};
  build.add("norm", op).stateless = true;
  return op.output;
}

void Block::lower(Builder& build, const Rows& x) const {
  require(static_cast<bool>(mixer), build.stage_prefix + "mixer is absent");
  const size_t first_step = build.steps.size();
  const size_t states = build.program.recurrent_states.size();
  if (residual) {
    residual.lower(build, norm, mixer, x);
  } else {
    mixer.lower(build, norm.lower(build, x), x);
  }
  require(build.program.recurrent_states.size() == states ||
              std::ranges::any_of(std::span(build.steps).subspan(first_step), &Step::replays),
          build.stage_prefix + "mixer has recurrent state, but no step that is marked as `replays`");
  build.trace("output", x);
}

void Model::lower(Builder& build, bool samples) const {
  Program& program = build.program;
  build.norm_epsilon = norm_epsilon;
  program.residual = build.rows_in(build.lasting, hidden(), build.max_rows);
  program.embedding = build.collect([&] { lower_embedding(build, *this); });
  for (const Block& block : blocks) {
    build.scratch.rewind(0);
    build.stage_prefix = fmt::format("block.{}.", build.blocks.size());
    build.blocks.push_back(build.collect([&] { block.lower(build, program.residual); }));
  }

  build.scratch.rewind(0);
  build.stage_prefix = "head.";
  const uint32_t pass_rows = std::exchange(build.max_rows, build.limits.round_rows);
  program.head = build.collect([&] { lower_head(build, head, samples); });
  build.max_rows = pass_rows;

  // The drafter follows beside the head, so the head's scratch stays taken.
  if (drafter) {
    const size_t states = build.program.recurrent_states.size();
    build.in_drafter = true;
    build.stage_prefix = "draft.";
    const Steps follow = build.collect([&] { drafter.lower(build, *this); });
    program.follow = build.collect([&] { build.place(follow, kAllPasses, Branch::kSide, true); });
    check_drafter(build, states);
    Proposal& proposal = program.proposal;
    proposal.kept = build.lasting.take<int32_t>(size_t{kMaxLanes} * KeepDrafts::kPlaces);
    proposal.steps.push_back(
        build.make("keep_drafts", KeepDrafts{proposal.drafts, proposal.drafts_per_pass, program.batch, proposal.kept}));
    build.in_drafter = false;
    build.max_rows = pass_rows;
  }
  for (Steps& block : std::exchange(build.blocks, {})) std::ranges::move(block, std::back_inserter(program.blocks));

  // A tuner's steps may lie anywhere, so their scratch is theirs alone.
  build.scratch.rewind(build.scratch.peak());
  if (tune) tune(build);
}

}  // namespace tf::sdk
