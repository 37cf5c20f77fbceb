#include "sdk/ops/draw/cpu.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "sdk/ops/draw/noise.h"
#include "sdk/ops/draw/steer.h"

namespace tf::sdk::cpu {

int32_t draw(std::span<const float> logits, const tf_sampling& sampling, uint32_t position,
             const tf_steering* steering) {
  std::vector<int32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::vector<float> changed;
  if (steering != nullptr) {
    std::erase_if(ids, [&](int32_t id) { return !allows(*steering, id); });
    changed.assign(logits.begin(), logits.end());
    for (uint32_t i = 0; i < steering->count; ++i) {
      const int32_t id = steering->tokens[i];
      if (allows(*steering, id)) changed[id] = steered(logits[id], steering->penalties[i], steering->biases[i]);
    }
    logits = changed;
  }
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) return TF_TOKEN_NON_FINITE;
  int32_t winner = *std::ranges::max_element(ids, {}, [&](int32_t id) { return logits[id]; });
  if (sampling.temperature <= 0) return winner;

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
