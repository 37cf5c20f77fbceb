#include "core/models/language/warm_up.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "core/device/sampler.h"
#include "core/models/language/load.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

constexpr uint32_t kPieceRows = 16;
constexpr uint32_t kRehearsalContext = 32;

void run_round(LanguageInstance& instance, int32_t token, const tf_sampling& sampling) {
  std::vector<float> logits(instance.plan().vocab_size);
  int32_t drawn = 0;
  const tf_window window{
      TF_WINDOW_SIZE, 0, 1, &token, &sampling, &drawn, instance.samples() ? nullptr : logits.data(), nullptr, nullptr};
  const tf_window* const windows[] = {&window};
  instance.run_round(windows);
  if (drawn == TF_TOKEN_NON_FINITE || !std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    throw PluginError(TF_INTERNAL, "its first round gave non-finite logits");
  }
  instance.keep(0, 1);
}

void exercise(LanguageInstance& instance) {
  if (instance.config().context < kRehearsalContext) return;
  const std::vector<int32_t> tokens(kPieceRows + 1);
  const tf_sampling sampling = to_abi(Sampling());
  instance.open_lane(0);
  instance.prompt(0, std::span(tokens).first(std::min(kPieceRows, instance.plan().max_piece_rows)));
  run_round(instance, tokens.back(), sampling);
  if (instance.max_depth() > 0) {
    int32_t draft = 0;
    const tf_proposal proposal{TF_PROPOSAL_SIZE, 0, tokens.back(), 1, &sampling, &draft};
    const tf_proposal* const proposals[] = {&proposal};
    instance.propose(proposals);
  }
  instance.close_lane(0);
}

struct Rehearsal {
  SharedBuffers weights;  // for the real instance to find
  std::optional<uint64_t> reused_bytes;
};

// On a small instance with lanes of its own.
Rehearsal rehearse(ModelPlan plan) {
  const uint32_t page_tokens = std::max(plan.needs.page_tokens, 1U);
  plan.fit.lanes = 1;
  plan.fit.pass_rows = plan.needs.max_piece_rows;
  plan.fit.context = std::min(plan.fit.context, kRehearsalContext);
  plan.fit.pool_tokens = (plan.fit.context + page_tokens - 1) / page_tokens * page_tokens;
  try {
    const std::unique_ptr<LanguageInstance> instance = create_instance(plan);
    exercise(*instance);
    return {instance->lease().share_weights(), instance->lease().reused_bytes()};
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
  std::unique_ptr<LanguageInstance> instance = create_instance(plan, shares_lanes ? lineage : 0);
  if (!shares_lanes) exercise(*instance);
  log_debug("the new build took {:.2f} s to rehearse and {:.2f} s to load", rehearsed_at - began_at,
            steady_seconds() - rehearsed_at);
  const uint64_t reused_bytes = rehearsal.reused_bytes.value_or(instance->lease().reused_bytes());
  return {std::move(instance), reused_bytes};
}

}  // namespace tf::core
