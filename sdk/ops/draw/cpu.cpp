#include "sdk/ops/draw/cpu.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "sdk/ops/draw/noise.h"

namespace tf::sdk::cpu {

int32_t draw(std::span<const float> logits, const tf_sampling& sampling, uint32_t position) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) return TF_TOKEN_NON_FINITE;
  auto winner = static_cast<int32_t>(std::ranges::max_element(logits) - logits.begin());
  if (sampling.temperature <= 0) return winner;

  std::vector<int32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::stable_sort(ids.begin(), ids.end(), [&](int32_t a, int32_t b) { return logits[a] > logits[b]; });
  if (sampling.top_k > 0 && sampling.top_k < ids.size()) ids.resize(sampling.top_k);
  const auto scaled = [&](int32_t id) { return (double{logits[id]} - logits[ids.front()]) / sampling.temperature; };
  double total = 0;
  for (const int32_t id : ids) total += std::exp(scaled(id));

  const uint64_t key = position_key(sampling.seed, position);
  double best = -HUGE_VAL;
  double above = 0;
  for (const int32_t id : ids) {
    const double weight = std::exp(scaled(id));
    if (weight < sampling.min_p || (sampling.top_p < 1 && above >= sampling.top_p * total)) break;
    above += weight;
    const double score = scaled(id) + gumbel(mix(key ^ id));
    if (score > best) {
      best = score;
      winner = id;
    }
  }
  return winner;
}

}  // namespace tf::sdk::cpu
