#include "core/swap/warm_up.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "core/device/sampler.h"
#include "core/log.h"
#include "core/model/load.h"

namespace tf::core {
namespace {

constexpr uint32_t kPieceRows = 16;
constexpr uint32_t kRehearsalContext = 32;

void run_round(Generator& generator, int32_t token, const tf_sampling& sampling) {
  std::vector<float> logits(generator.plan().vocab_size);
  int32_t drawn = 0;
  const tf_window window{TF_WINDOW_SIZE, 0, 1, &token, &sampling, &drawn, generator.draws() ? nullptr : logits.data(),
                         nullptr};
  const tf_window* const windows[] = {&window};
  generator.run_round(windows);
  if (drawn == TF_TOKEN_NON_FINITE || !std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    throw PluginError(TF_INTERNAL, "its first round gave non-finite logits");
  }
  generator.keep(0, 1);
}

void exercise(Generator& generator) {
  if (generator.config().context < kRehearsalContext) return;
  const std::vector<int32_t> tokens(kPieceRows + 1);
  const tf_sampling sampling = to_abi(Sampling());
  generator.open_lane(0);
  generator.prompt(0, std::span(tokens).first(std::min(kPieceRows, generator.plan().max_piece_rows)));
  run_round(generator, tokens.back(), sampling);
  if (generator.max_depth() > 0) {
    int32_t draft = 0;
    const tf_proposal proposal{TF_PROPOSAL_SIZE, 0, tokens.back(), 1, &sampling, &draft};
    const tf_proposal* const proposals[] = {&proposal};
    generator.propose(proposals);
  }
  generator.close_lane(0);
}

struct Rehearsal {
  SharedBuffers weights;  // for the real instance to find
  std::optional<uint64_t> reused_bytes;
};

// On a small instance with lanes of its own.
Rehearsal rehearse(ModelPlan plan) {
  const uint32_t page_tokens = std::max(plan.needs.page_tokens, 1U);
  plan.fit.lanes = 1;
  plan.fit.context = std::min(plan.fit.context, kRehearsalContext);
  plan.fit.pool_tokens = (plan.fit.context + page_tokens - 1) / page_tokens * page_tokens;
  try {
    const std::unique_ptr<Generator> generator = create_generator(plan);
    exercise(*generator);
    return {generator->lease().share_weights(), generator->lease().reused_bytes()};
  } catch (const PluginError& error) {
    if (error.status() != TF_OUT_OF_MEMORY) throw;
    log_debug("there is no room to rehearse the new build: {}", error.what());
    return {};
  }
}

}  // namespace

WarmBuild load_warm(const ModelPlan& plan, uint64_t lineage) {
  const bool shares_lanes = plan.plugin->capability(TF_HANDOVER) != nullptr;
  const double began_at = steady_seconds();
  const Rehearsal rehearsal = shares_lanes ? rehearse(plan) : Rehearsal();
  const double rehearsed_at = steady_seconds();
  std::unique_ptr<Generator> generator = create_generator(plan, shares_lanes ? lineage : 0);
  if (!shares_lanes) exercise(*generator);
  log_debug("the new build took {:.2f} s to rehearse and {:.2f} s to load", rehearsed_at - began_at,
            steady_seconds() - rehearsed_at);
  const uint64_t reused_bytes = rehearsal.reused_bytes.value_or(generator->lease().reused_bytes());
  return {std::move(generator), reused_bytes};
}

}  // namespace tf::core
