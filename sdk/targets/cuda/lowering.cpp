// A model's frame: the embedding, the blocks, the head and a drafter, and which of them may share memory.
#include "sdk/ops/draw/cuda.h"
#include "sdk/ops/embed/cuda.h"
#include "sdk/targets/cuda/drafters.h"
#include "sdk/targets/cuda/mixers.h"

namespace tf::sdk::cuda {
namespace {

void take_lasting_memory(Builder& build) {
  Program& program = build.program;
  Arena& workspace = build.memory.workspace;
  program.batch = workspace.take<Batch>(1);
  program.second_batch = workspace.take<Batch>(1);
  program.drawn = workspace.take<int32_t>(kMaxRoundRows);
  program.distinct_experts = workspace.take<uint64_t>(build.model.blocks.size() + 1);
  build.route_blocks_done = workspace.take<uint32_t>(1);
  program.residual = build.residual = build.rows(build.model.hidden());
  program.pages_per_lane = divide_up(build.model.max_context, kPageTokens * 64) * 64;
  program.page_table = build.memory.lane_state.take<uint32_t>(size_t{build.memory.lanes} * program.pages_per_lane);
}

void lower_head(Builder& build) {
  const Model& model = build.model;
  need_at_most("drawing from a vocabulary of", model.vocab(), kMaxVocab);
  const Matrix& projection = model.head.projection;
  const bool tied = projection.data != nullptr && projection.data == model.embeddings.data &&
                    projection.rows == model.embeddings.rows;
  build.program.logits = rows_in(build.memory.workspace, model.vocab(), kMaxRoundRows);
  const Operand input = build.normed(model.head.norm);
  build.head = tied ? build.embeddings : build.pack(projection);
  build.multiply("lm_head", storing(build.head, input, build.program.logits));
  auto* groups = build.memory.workspace.take<GroupSummary>(size_t{kMaxRoundRows} * kDrawGroups);
  build.program.draw = {build.program.logits, groups, build.program.drawn};
  build.add("draw", build.program.draw);
  build.chosen("draw", "draw_tokens");
  build.program.head = build.finish();
}

void run_beside_head(Program& program) {
  for (Launch& launch : program.follow.launches) launch.branch = Branch::kSide;
  program.follow.launches.front().joins = true;
  program.head.launches.back().joins = true;
}

}  // namespace

Program lower(const Model& model, Memory& memory, const KernelSink& chosen) {
  Builder build{model, memory, chosen};
  Program& program = build.program;
  take_lasting_memory(build);
  const auto* lilicorr = std::get_if<LiLiCorr>(&model.drafter);
  const Operand taps = lilicorr != nullptr ? build.operand(lilicorr->context_proj.cols) : Operand{};
  const size_t scratch = memory.workspace.used();

  build.embeddings = build.pack(model.embeddings);
  build.add("embed", Embed{build.embeddings, program.residual});
  chosen("embedding", "embed_tokens");
  program.embedding = build.finish();
  for (const Block& block : model.blocks) {
    build.stage_prefix = "block." + std::to_string(program.blocks.size()) + ".";
    lower_block(build, block);
    program.blocks.push_back(build.finish());
    memory.workspace.rewind(scratch);
  }
  lower_head(build);

  program.model_matrices = program.matrices.size();
  program.model_floats = program.floats.size();
  build.weights = &memory.drafter_weights;
  build.stage_prefix = "draft.";
  if (const auto* mtp = std::get_if<Mtp>(&model.drafter)) lower_mtp(build, *mtp);
  if (lilicorr != nullptr) lower_lilicorr(build, *lilicorr, taps);
  if (!program.follow.launches.empty()) run_beside_head(program);
  return std::move(program);
}

}  // namespace tf::sdk::cuda
