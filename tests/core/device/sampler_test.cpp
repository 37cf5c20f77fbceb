#include "core/device/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <set>

namespace tf::core {
namespace {

// The text of abi/generate.h, step by step.
int32_t plain_draw(const std::vector<float>& logits, const Sampling& sampling, uint64_t position) {
  std::vector<int32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::stable_sort(ids.begin(), ids.end(), [&](int32_t a, int32_t b) { return logits[a] > logits[b]; });
  if (sampling.top_k != 0 && sampling.top_k < ids.size()) ids.resize(sampling.top_k);
  const auto scaled = [&](int32_t id) { return double{logits[id]} / sampling.temperature; };
  const auto weight = [&](int32_t id) { return std::exp(scaled(id) - scaled(ids[0])); };
  double total = 0;
  for (const int32_t id : ids) total += weight(id);

  double mass = 0;
  double best = -std::numeric_limits<double>::infinity();
  int32_t token = -1;
  for (const int32_t id : ids) {
    if (weight(id) < sampling.min_p) break;
    const double u = (static_cast<double>(noise_key(sampling.seed, position, id) >> 11) + 0.5) / 0x1p53;
    const double score = scaled(id) - std::log(-std::log(u));
    if (score > best) {
      best = score;
      token = id;
    }
    mass += weight(id) / total;
    if (sampling.top_p < 1 && mass >= sampling.top_p) break;
  }
  return token;
}

std::set<int32_t> all_draws(const std::vector<float>& logits, const Sampling& sampling) {
  Sampler sampler;
  std::set<int32_t> tokens;
  for (uint64_t position = 0; position < 500; ++position)
    tokens.insert(sampler.sample(logits, to_abi(sampling), position));
  return tokens;
}

TEST(Sampler, KeyMatchesTheKnownValue) { EXPECT_EQ(noise_key(7, 11, 13), 0xFFA4C0C9F2757968); }

TEST(Sampler, NoiseIsFiniteAtBothEnds) {
  EXPECT_DOUBLE_EQ(gumbel_noise(~uint64_t{0}), 54 * std::log(2.0));
  EXPECT_DOUBLE_EQ(gumbel_noise(0), -std::log(54 * std::log(2.0)));
}

TEST(Sampler, EqualsThePlainDefinition) {
  std::mt19937_64 random(5);
  const auto fraction = [&] { return static_cast<float>(random() % 9973) / 9973; };
  Sampler sampler;
  for (uint64_t trial = 0; trial < 3000; ++trial) {
    std::vector<float> logits(1 + random() % 300);
    const uint64_t levels = 2 + random() % 60;  // few, so that ties are common
    for (float& logit : logits) logit = static_cast<float>(random() % levels) / 4 - 5;
    Sampling sampling{.temperature = 0.1F + 2 * fraction(), .seed = random()};
    if (random() % 2 == 0) sampling.top_k = random() % 400;
    if (random() % 2 == 0) sampling.top_p = fraction();
    if (random() % 2 == 0) sampling.min_p = fraction();
    ASSERT_EQ(sampler.sample(logits, to_abi(sampling), trial), plain_draw(logits, sampling, trial))
        << "trial " << trial;
  }
}

TEST(Sampler, CutsKeepTheRightTokens) {
  const std::vector<float> logits = {std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  EXPECT_EQ(all_draws(logits, {.top_p = 0.71F}), (std::set{1, 2, 3}));
  EXPECT_EQ(all_draws(logits, {.top_k = 3, .top_p = 0.71F}), (std::set{1, 3}));
  EXPECT_EQ(all_draws(logits, {.min_p = 0.6F}), (std::set{1, 3}));
  EXPECT_EQ(all_draws(logits, {.top_p = 0}), std::set{1});
  EXPECT_EQ(all_draws(logits, {.temperature = 1e-40F}), std::set{1});
  EXPECT_EQ(all_draws({1, 2, 2, 2}, {.temperature = 0}), std::set{1});
  EXPECT_EQ(all_draws({2, 2, 2, 2}, {.top_p = 0.5F}), (std::set{0, 1}));
}

TEST(Sampler, DrawsFollowTheSoftmax) {
  constexpr int kDraws = 20'000;
  const std::vector<float> logits = {0, 2 * std::log(3.0F)};
  Sampler sampler;
  int ones = 0;
  for (int position = 0; position < kDraws; ++position)
    ones += sampler.sample(logits, to_abi({.temperature = 2}), position);
  EXPECT_NEAR(ones, 0.75 * kDraws, 4 * std::sqrt(kDraws * 0.75 * 0.25));  // four standard deviations
}

TEST(Sampler, NeverDrawsFromNonFiniteLogits) {
  using Limits = std::numeric_limits<float>;
  for (const float bad : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
    EXPECT_EQ(all_draws({1, bad, 2}, {.temperature = 0}), std::set{TF_TOKEN_NON_FINITE});
  }
}

}  // namespace
}  // namespace tf::core
