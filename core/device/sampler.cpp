#include "core/device/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tf::core {
namespace {

uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

// At least gumbel_noise(key), and far cheaper: -ln u is at least 1 - u.
double noise_bound(uint64_t key) { return (std::countl_one(key) + 1) * 0.6932; }

}  // namespace

uint64_t noise_key(uint64_t seed, uint64_t position, uint64_t id) {
  return mix(mix(mix(seed + 0x9E3779B97F4A7C15) ^ (position * 0xD1B54A32D192ED03)) ^ id);
}

// Above one half, u takes 54 bits and could round to 1; 1 - u is exact there.
double gumbel_noise(uint64_t key) {
  const auto uniform = [](uint64_t bits) { return (static_cast<double>(bits >> 11) + 0.5) * 0x1p-53; };
  return -std::log(key >> 63 == 0 ? -std::log(uniform(key)) : -std::log1p(-uniform(~key)));
}

bool are_finite(std::span<const float> logits) {
  return std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); });
}

Logprobs logprobs_of(std::span<const float> logits, int32_t token, uint32_t alternatives) {
  Logprobs result{{token, logits[token]}, {}};
  std::vector<Logprob>& top = result.top;
  const size_t wanted = std::max(alternatives, 1U);
  for (size_t id = 0; id < logits.size(); ++id) {
    if (top.size() == wanted && logits[id] <= top.back().logprob) continue;
    top.insert(std::ranges::upper_bound(top, logits[id], std::greater(), &Logprob::logprob),
               {static_cast<int32_t>(id), logits[id]});
    if (top.size() > wanted) top.pop_back();
  }
  const float best = top.front().logprob;
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - best);
  const double log_total = std::log(total);
  const auto normalise = [&](float& logit) {
    logit =
        static_cast<float>(std::max<double>(double{logit} - best - log_total, std::numeric_limits<float>::lowest()));
  };
  if (alternatives == 0) top.clear();
  for (Logprob& alternative : top) normalise(alternative.logprob);
  normalise(result.chosen.logprob);
  return result;
}

int32_t Sampler::sample(std::span<const float> logits, const tf_sampling& sampling, uint64_t position,
                        const tf_steering* steering) {
  if (!are_finite(logits) || (steering != nullptr && !steer(logits, *steering))) return TF_TOKEN_NON_FINITE;
  if (steering != nullptr) logits = steered_;
  const auto first = std::max_element(logits.begin(), logits.end());
  auto token = static_cast<int32_t>(first - logits.begin());
  if (sampling.temperature <= 0) return token;

  candidates_.resize(logits.size());
  size_t count = 0;
  for (size_t id = 0; id < logits.size(); ++id) {
    if (std::isfinite(logits[id])) candidates_[count++] = {static_cast<int32_t>(id), logits[id], 1};
  }
  candidates_.resize(count);
  keep_top_k(sampling.top_k);
  const auto scaled = [&](const Candidate& candidate) {
    return (double{candidate.logit} - *first) / sampling.temperature;
  };
  if (sampling.top_p < 1 || sampling.min_p > 0) {
    for (Candidate& candidate : candidates_) candidate.weight = std::exp(scaled(candidate));
  }
  if (sampling.top_p < 1) keep_top_p(sampling.top_p);

  double best = -std::numeric_limits<double>::infinity();
  for (const Candidate& candidate : candidates_) {
    if (candidate.weight < sampling.min_p) continue;
    const uint64_t key = noise_key(sampling.seed, position, candidate.id);
    if (scaled(candidate) + noise_bound(key) < best) continue;
    const double score = scaled(candidate) + gumbel_noise(key);
    if (score > best) {
      best = score;
      token = candidate.id;
    }
  }
  return token;
}

bool Sampler::steer(std::span<const float> logits, const tf_steering& steering) {
  steered_.assign(logits.begin(), logits.end());
  for (uint32_t id = 0; steering.mask != nullptr && id < logits.size(); ++id) {
    if (!is_allowed(steering.mask, id)) steered_[id] = -std::numeric_limits<float>::infinity();
  }
  for (uint32_t i = 0; i < steering.count; ++i) {
    float& logit = steered_[steering.tokens[i]];
    if (!std::isfinite(logit)) continue;
    const float penalised = logit > 0 ? logit / steering.penalties[i] : logit * steering.penalties[i];
    logit = penalised + steering.biases[i];
    if (!std::isfinite(logit)) return false;
  }
  return true;
}

void Sampler::keep_top_k(uint32_t top_k) {
  if (top_k == 0 || top_k >= candidates_.size()) return;
  std::nth_element(candidates_.begin(), candidates_.begin() + top_k, candidates_.end());
  candidates_.resize(top_k);
}

void Sampler::keep_top_p(double top_p) {
  double total = 0;
  for (const Candidate& candidate : candidates_) total += candidate.weight;
  // All the candidates below this weight together hold less than what top_p leaves out, so they need no sorting.
  const double negligible = (1 - top_p) * total / static_cast<double>(candidates_.size()) / 2;
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.weight < negligible; });
  std::sort(candidates_.begin(), candidates_.end());

  double sum = candidates_.front().weight;
  size_t kept = 1;
  while (kept < candidates_.size() && sum < top_p * total) sum += candidates_[kept++].weight;
  candidates_.resize(kept);
}

}  // namespace tf::core
