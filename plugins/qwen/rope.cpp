#include "plugins/qwen/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "sdk/checkpoint/config.h"
#include "sdk/error.h"

namespace tf::qwen {
namespace {

// How much of the factor a pair's wave takes.
double stretched_share(const Rope& rope, uint32_t pair) {
  if (rope.trained_context == 0) return 1;
  const auto pair_that_turns = [&](double turns) {
    return rope.dim * std::log(rope.trained_context / (2 * std::numbers::pi * turns)) / (2 * std::log(rope.theta));
  };
  const double fast = pair_that_turns(rope.fast_turns);
  const double slow = pair_that_turns(rope.slow_turns);
  const double first = std::max(rope.whole_pairs ? std::floor(fast) : fast, 0.0);
  const double last = std::min(rope.whole_pairs ? std::ceil(slow) : slow, rope.dim - 1.0);
  return std::clamp((pair - first) / (last == first ? 0.001 : last - first), 0.0, 1.0);
}

}  // namespace

std::vector<float> Rope::frequencies() const {
  if (trained_context > 0 && theta <= 1) throw sdk::Error(TF_BAD_CHECKPOINT, "YaRN needs a RoPE base above 1");
  std::vector<float> all(dim / 2);
  for (uint32_t pair = 0; pair < all.size(); ++pair) {
    all[pair] = static_cast<float>(std::pow(theta, -2.0 * pair / dim) *
                                   std::lerp(1.0, 1 / factor, stretched_share(*this, pair)));
  }
  return all;
}

double Rope::yarn_magnitude() const { return 1 + 0.1 * std::log(std::max(factor, 1.0)); }

uint32_t Rope::context(uint32_t stated) const {
  return static_cast<uint32_t>(std::clamp<double>(trained_context * factor, stated, sdk::kMaxSize));
}

}  // namespace tf::qwen
