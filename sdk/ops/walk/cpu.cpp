#include "sdk/ops/walk/cpu.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "sdk/ops/walk/merit.h"

namespace tf::sdk::cpu {
namespace {

double dot(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(), std::multiplies<double>());
}

}  // namespace

void walk(const Lattice& lattice, const tf_sampling& sampling, uint32_t position, std::span<float> scores,
          std::span<int32_t> path) {
  const auto length = [&](std::span<const float> factor) {
    return std::max<double>(std::sqrt(dot(factor, factor)), lattice.least_length);
  };
  const size_t candidates = lattice.tokens.size() / path.size();
  std::span<const float> from = lattice.start;
  for (uint32_t slot = 0; slot < path.size(); ++slot) {
    size_t chosen = slot * candidates;
    float best = -HUGE_VALF;
    for (size_t node = slot * candidates; node < (slot + 1) * candidates; ++node) {
      const std::span<const float> to = lattice.in[node];
      scores[node] = static_cast<float>(lattice.scale * dot(from, to) / (length(from) * length(to)));
      const float merit =
          walk_merit(scores[node], sampling.temperature, sampling.seed, position + slot, lattice.tokens[node]);
      if (merit > best) {
        best = merit;
        chosen = node;
      }
    }
    path[slot] = lattice.tokens[chosen];
    from = lattice.out[chosen];
  }
}

}  // namespace tf::sdk::cpu
