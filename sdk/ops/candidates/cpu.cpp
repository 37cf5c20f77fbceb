#include "sdk/ops/candidates/cpu.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sdk/ops/candidates/features.h"

namespace tf::sdk::cpu {

void top_candidates(std::span<const float> logits, std::span<const float> gain, std::span<const float> bias,
                    const Candidates& out) {
  const auto merit = [&](int32_t id) { return std::isnan(logits[id]) ? -HUGE_VALF : logits[id]; };
  const auto count = static_cast<uint32_t>(out.tokens.size());
  for (int32_t id = 0; std::cmp_less(id, logits.size()); ++id) {
    for (uint32_t rank = std::min<uint32_t>(id, count);; --rank) {
      const bool rises = rank > 0 && merit(id) > merit(out.tokens[rank - 1]);
      if (rank < count) out.tokens[rank] = rises ? out.tokens[rank - 1] : id;
      if (!rises) break;
    }
  }

  const float top = logits[out.tokens.front()];
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - top);
  for (uint32_t rank = 0; rank < count; ++rank) {
    out.log_probs[rank] = logits[out.tokens[rank]] - top - static_cast<float>(std::log(total));
    candidate_features(out.log_probs[rank], out.log_probs[0], rank, count, gain.data(), bias.data(),
                       out.features[rank].data());
  }
}

}  // namespace tf::sdk::cpu
