#include "core/models/language/probe.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "core/device/sampler.h"
#include "core/models/job_probe.h"
#include "core/models/language/load.h"

namespace tf::core {
namespace {

constexpr uint32_t kRounds = 8;
constexpr uint32_t kDraftRoom = 2;
// Other streams wait out a piece.
constexpr uint32_t kMostPieceRows = 128;

// It crosses a KV page, and on a GPU, where rows are cheap, several of attention's splits.
uint32_t probe_context(const Target& target) { return target.is_cuda() ? 640 : 96; }

double run_round(LanguageInstance& instance, int32_t token, const tf_sampling& sampling, Probe& probe) {
  std::vector<float>& logits = probe.logits.emplace_back(instance.plan().vocab_size);
  int32_t drawn = 0;
  const tf_window window{TF_WINDOW_SIZE, 0, 1, &token, &sampling, &drawn, logits.data(), nullptr, nullptr};
  const tf_window* const windows[] = {&window};
  const double seconds = instance.run_round(windows);
  if (drawn == TF_TOKEN_NON_FINITE || !are_finite(logits)) {
    throw PluginError(TF_INTERNAL, "its probe gave non-finite logits");
  }
  if (instance.samples()) probe.drawn.push_back(drawn);
  instance.keep(0, 1);
  return seconds;
}

std::vector<double> log_softmax(const std::vector<float>& logits) {
  const double most = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - most);
  const double shift = most + std::log(sum);
  std::vector<double> logprobs(logits.begin(), logits.end());
  for (double& logprob : logprobs) logprob -= shift;
  return logprobs;
}

double kl_divergence(const std::vector<float>& old_logits, const std::vector<float>& new_logits) {
  const std::vector<double> old = log_softmax(old_logits);
  return std::transform_reduce(old.begin(), old.end(), log_softmax(new_logits).begin(), 0.0, std::plus(),
                               [](double p, double q) { return std::exp(p) * (p - q); });
}

}  // namespace

Probe run_probe(LanguageInstance& instance, const Target& target) {
  Probe probe;
  const uint32_t context = std::min(instance.config().context, probe_context(target));
  if (context <= kDraftRoom) return probe;
  std::vector<int32_t> tokens(context - kDraftRoom);
  std::minstd_rand random(1);
  for (int32_t& token : tokens) token = static_cast<int32_t>(random() % instance.plan().vocab_size);
  const size_t prompt_rows = tokens.size() - std::min<size_t>(kRounds, tokens.size());
  const size_t piece_rows = std::min(kMostPieceRows, instance.plan().max_piece_rows);
  const tf_sampling sampling = to_abi({.top_p = 0.95F});

  instance.open_lane(0);
  for (size_t fed = 0; fed < prompt_rows; fed += piece_rows) {
    instance.prompt(0, std::span(tokens).subspan(fed, std::min(piece_rows, prompt_rows - fed)));
  }
  std::vector<double> seconds;
  for (const int32_t token : std::span(tokens).subspan(prompt_rows)) {
    seconds.push_back(run_round(instance, token, sampling, probe));
  }
  if (instance.max_depth() > 0) {
    int32_t draft = 0;
    const tf_proposal proposal{TF_PROPOSAL_SIZE, 0, tokens.back(), 1, &sampling, &draft};
    const tf_proposal* const proposals[] = {&proposal};
    instance.propose(proposals);
  }
  instance.close_lane(0);
  std::ranges::sort(seconds);
  probe.round_seconds = seconds[seconds.size() / 2];
  return probe;
}

ProbeComparison compare(const std::optional<Probe>& old, const Probe& next) {
  if (!old) return {false, std::nullopt, std::nullopt, next.round_seconds};
  const auto bits = [](const std::vector<float>& logits) { return bytes_of(logits); };
  double kl = 0;
  for (size_t round = 0; round < next.logits.size(); ++round) {
    kl += kl_divergence(old->logits[round], next.logits[round]) / static_cast<double>(next.logits.size());
  }
  return {old->drawn == next.drawn && std::ranges::equal(old->logits, next.logits, {}, bits, bits), std::max(kl, 0.0),
          old->round_seconds, next.round_seconds};
}

Rehearsal rehearse(const ModelPlan& plan) {
  const FairMutex::Lapsing lapsing;
  ModelPlan small = plan;
  small.fit.context = std::min(plan.fit.context, probe_context(plan.target));
  shrink(small, 1, small.fit.context);
  const std::unique_ptr<LanguageInstance> instance = create_instance(small);
  return {run_probe(*instance, plan.target), instance->lease().share_weights(), instance->lease().reused_bytes()};
}

}  // namespace tf::core
