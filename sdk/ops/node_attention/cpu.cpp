#include "sdk/ops/node_attention/cpu.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "sdk/engine/limits.h"

namespace tf::sdk::cpu {

void node_attention(Rows joint, size_t candidates, const SlotBias& bias, size_t head, Rows out) {
  const size_t slots = joint.count / candidates;
  const size_t dim = out.width / bias.same.size();
  const auto part = [&](size_t index) { return joint.columns(index * out.width + head * dim, dim); };
  const Rows queries = part(0);
  const Rows keys = part(1);
  const Rows values = part(2);
  const float scale = 1 / std::sqrt(static_cast<float>(dim));

  std::array<float, kMaxNodes> room{};
  const std::span<float> scores = std::span(room).first(joint.count);
  for (size_t node = 0; node < joint.count; ++node) {
    for (size_t key = 0; key < joint.count; ++key) {
      const size_t distance = node / candidates + slots - key / candidates;
      scores[key] = std::inner_product(keys[key].begin(), keys[key].end(), queries[node].begin(), 0.0F) * scale +
                    bias.relative[head * (2 * slots + 1) + distance] + (distance == slots ? bias.same[head] : 0);
    }
    const float peak = *std::ranges::max_element(scores);
    for (float& score : scores) score = std::exp(score - peak);
    const float total = std::accumulate(scores.begin(), scores.end(), 0.0F);

    const std::span<float> mixed = out[node].subspan(head * dim, dim);
    std::ranges::fill(mixed, 0.0F);
    for (size_t key = 0; key < joint.count; ++key) {
      for (size_t i = 0; i < dim; ++i) mixed[i] += scores[key] * values[key][i];
    }
    for (float& value : mixed) value /= total;
  }
}

}  // namespace tf::sdk::cpu
