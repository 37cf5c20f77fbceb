#include "core/lanes/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tf::core {
namespace {

uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

}  // namespace

uint64_t draw_key(uint64_t seed, uint64_t position, uint64_t id) {
  return mix(mix(mix(seed + 0x9E3779B97F4A7C15) ^ (position * 0xD1B54A32D192ED03)) ^ id);
}

// Above one half, u takes 54 bits and could round to 1; 1 - u is exact there.
double gumbel_noise(uint64_t key) {
  const auto uniform = [](uint64_t bits) { return (static_cast<double>(bits >> 11) + 0.5) * 0x1p-53; };
  return -std::log(key >> 63 == 0 ? -std::log(uniform(key)) : -std::log1p(-uniform(~key)));
}

int32_t Sampler::draw(std::span<const float> logits, const Sampling& sampling, uint64_t position) {
  if (!std::all_of(logits.begin(), logits.end(), [](float logit) { return std::isfinite(logit); })) {
    return TF_TOKEN_NON_FINITE;
  }
  const auto first = std::max_element(logits.begin(), logits.end());
  auto token = static_cast<int32_t>(first - logits.begin());
  if (sampling.temperature <= 0) return token;

  candidates_.resize(logits.size());
  for (size_t id = 0; id < logits.size(); ++id) candidates_[id] = {static_cast<int32_t>(id), logits[id], 1};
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
    const double score = scaled(candidate) + gumbel_noise(draw_key(sampling.seed, position, candidate.id));
    if (score > best) {
      best = score;
      token = candidate.id;
    }
  }
  return token;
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
