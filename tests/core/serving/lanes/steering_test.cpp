#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "core/device/sampler.h"
#include "tests/core/serving/lanes/rig.h"
#include "tests/core/support/dice.h"

namespace tf::testing {
namespace {

using core::FinishReason;
using Tokens = std::vector<int32_t>;

// Allows a set of tokens that follows from the whole reply, or at times all of them. It may fail at some length.
class HashGuide final : public core::Guide {
 public:
  HashGuide(uint64_t hash, uint32_t steps_left) : hash_(hash), steps_left_(steps_left) {}

  std::shared_ptr<const core::TokenMask> allowed() const override {
    if (steps_left_ == 0) throw std::runtime_error("the guide gave up");
    return hash_ % 4 == 0 ? nullptr : std::make_shared<core::TokenMask>(1, (hash_ >> 33 | 1) & ~(1U << kPoisonToken));
  }
  std::shared_ptr<const Guide> after(int32_t token) const override {
    return std::make_shared<HashGuide>(core::noise_key(hash_, 0, token), steps_left_ - 1);
  }

 private:
  uint64_t hash_;
  uint32_t steps_left_;
};

// Guesses a solo run's reply, with a wrong token now and then.
class ReplayDrafter final : public core::Drafter {
 public:
  void propose(std::span<core::Proposal> proposals, core::RoundRoom /*room*/) noexcept override {
    for (core::Proposal& proposal : proposals) {
      const Tokens& known = tokens[proposal.sampling->seed];
      for (size_t at = proposal.tokens.size(); at < known.size(); ++at) {
        proposal.drafts.push_back(++drafted_ % 5 == 0 ? (known[at] + 1) % kPoisonToken : known[at]);
      }
    }
  }

  std::map<uint64_t, Tokens> tokens;  // by seed: the prompt and its reply

 private:
  uint32_t drafted_ = 0;
};

// Every token and number that a request is told.
void listen(core::LaneRequest& request, std::vector<float>& heard, bool to_prompt) {
  request.on_logprobs = [&heard](const core::Logprobs& given) {
    heard.insert(heard.end(), {static_cast<float>(given.chosen.token), given.chosen.logprob});
    for (const core::Logprob& other : given.top)
      heard.insert(heard.end(), {static_cast<float>(other.token), other.logprob});
  };
  if (to_prompt) request.on_prompt_logprobs = request.on_logprobs;
}

std::shared_ptr<const std::vector<core::LogitBias>> biases(std::vector<core::LogitBias> list) {
  return std::make_shared<const std::vector<core::LogitBias>>(std::move(list));
}

core::LaneRequest steered_request(Dice& dice, uint64_t seed) {
  core::LaneRequest request = make_request(dice.between(1, 20), dice.between(1, 25), seed);
  if (dice.one_in(3)) request.sampling.temperature = 0;
  if (dice.one_in(2)) request.sampling.top_k = 5;
  if (dice.one_in(2)) request.penalties = {0.5F, 0.25F, dice.one_in(2) ? 1 : 1.5F};
  if (dice.one_in(2)) request.logit_bias = biases({{9, -100}, {1, 1.5F}});
  if (dice.one_in(2)) request.guide = std::make_shared<HashGuide>(seed, dice.between(0, 60));
  request.top_logprobs = dice.between(0, 3);
  return request;
}

TEST(Steering, RepliesAndLogprobsEqualTheirPlainSoloRuns) {
  uint64_t evictions = 0;
  uint64_t accepted = 0;
  uint64_t hits = 0;
  for (uint32_t seed = 0; seed < 120; ++seed) {
    Dice dice(seed);
    tf_generate_plan plan = fake_plan();
    plan.features = seed % 3 == 0 ? 0 : seed % 3 == 1 ? TF_GENERATE_DRAWS : TF_GENERATE_DRAWS | TF_GENERATE_STEERS;
    if (seed % 2 == 0) plan.features |= TF_GENERATE_LOGPROBS;
    if (dice.one_in(2)) plan.features |= TF_GENERATE_PASSES;
    plan.max_window_rows = dice.between(1, 8);
    plan.max_piece_rows = dice.between(1, 30);
    ReplayDrafter* drafter = nullptr;
    Rig busy(plan, 4, 48, 64, {}, [&](FakeEngine& fake) {
      core::Engine engine{fake.load(), std::make_unique<ReplayDrafter>()};
      drafter = dynamic_cast<ReplayDrafter*>(engine.drafter.get());
      engine.cache = make_cache(fake, *engine.instance, 3000);
      return engine;
    });
    tf_generate_plan solo_plan = fake_plan();
    // A plugin's own logprobs differ from the host's in their last bits.
    if (seed % 2 == 0) solo_plan.features = plan.features;
    Rig solo(solo_plan, 1, 48, 48);
    std::deque<std::vector<float>> heard;
    for (uint64_t index = 0; index < 10; ++index) {
      core::LaneRequest request = steered_request(dice, index);
      std::ranges::fill(request.prompt, 1);
      request.shared.system = request.prompt.size() / 2;
      const bool scores = dice.one_in(2);
      if (scores && dice.one_in(3)) request.max_tokens = 0;
      listen(request, heard.emplace_back(), scores);
      const Tokens reply = solo.run(request).tokens;
      Tokens& known = drafter->tokens[index] = request.prompt;
      known.insert(known.end(), reply.begin(), reply.end());
      listen(request, heard.emplace_back(), scores);
      busy.add(request);
      busy.step();
    }
    ASSERT_TRUE(busy.drain());
    ASSERT_EQ(busy.model.violations, std::vector<std::string>());
    for (size_t index = 0; index < 10; ++index) {
      ASSERT_EQ(busy.finish(index).tokens, solo.finish(index).tokens) << "seed " << seed;
      ASSERT_EQ(busy.finish(index).reason, solo.finish(index).reason) << "seed " << seed;
      ASSERT_EQ(heard[2 * index + 1], heard[2 * index]) << "seed " << seed;
    }
    evictions += busy.status().evictions;
    accepted += busy.status().accepted;
    hits += busy.status().cache.hits;
  }
  EXPECT_GT(evictions, 20U);
  EXPECT_GT(accepted, 500U);
  EXPECT_GT(hits, 0U);
}

// The fake logits and these numbers are multiples of 2^-10, so no step rounds.
TEST(Steering, GreedyTokensFollowTheFormula) {
  Rig rig(fake_plan(), 1, 128, 128);
  core::LaneRequest request = make_request(6, 100);
  request.sampling.temperature = 0;
  request.penalties = {0.75F, 0.125F, 2};
  request.logit_bias = biases({{20, 1.5F}, {request.prompt[2], 2}});
  Tokens wanted;
  request.on_logits = [&](std::span<const float> raw) {
    std::vector<float> logits(raw.begin(), raw.end());
    for (int32_t id = 0; id < kPoisonToken; ++id) {
      const auto count = static_cast<float>(std::ranges::count(wanted, id));
      if (count > 0 || std::ranges::count(request.prompt, id) > 0) logits[id] /= 2;
      logits[id] -= count * 0.125F + (count > 0 ? 0.75F : 0);
    }
    for (const core::LogitBias& given : request.biases()) logits[given.token] += given.bias;
    wanted.push_back(static_cast<int32_t>(std::ranges::max_element(logits) - logits.begin()));
  };
  const Tokens reply = rig.run(request).tokens;
  EXPECT_EQ(reply, wanted);
  EXPECT_NE(reply, solo_reply(request, 100));
}

TEST(Steering, CutsCountOnlyAllowedTokens) {
  const std::vector<float> logits = {9, -1, -1.5F, 8, -30};
  const uint32_t mask = 0b10110;
  const int32_t token = 1;
  const float penalty = 2;
  const float bias = 0.25F;
  const tf_steering steering{TF_STEERING_SIZE, 1, &token, &penalty, &bias, &mask};
  core::Sampler sampler;
  std::map<int32_t, int> counts;
  for (uint64_t position = 0; position < 200; ++position)
    ++counts[sampler.sample(logits, core::to_abi({1e30F, 2}), position, &steering)];
  EXPECT_EQ(counts[1] + counts[2], 200);
  EXPECT_GT(std::min(counts[1], counts[2]), 0);
  EXPECT_EQ(sampler.sample(logits, core::to_abi({0}), 0, &steering), 2);
}

TEST(Logprobs, AreTheLogSoftmaxWithTiesToTheLowerId) {
  const core::Logprobs found = core::logprobs_of(std::vector<float>{1, 3, -200, 3, 2}, 2, 3);
  const double log_total = std::log(std::exp(1) + 2 * std::exp(3) + std::exp(2));
  EXPECT_FLOAT_EQ(found.chosen.logprob, -200 - log_total);
  ASSERT_EQ(found.top.size(), 3U);
  EXPECT_EQ((Tokens{found.top[0].token, found.top[1].token, found.top[2].token}), (Tokens{1, 3, 4}));
  EXPECT_FLOAT_EQ(found.top[2].logprob, 2 - log_total);
}

TEST(Logprobs, ScoringAPromptLeavesItsReplyAlone) {
  Rig rig(fake_plan(), 1, 128, 128);
  core::LaneRequest request = make_request(70, 10);
  Tokens scored;
  request.on_prompt_logprobs = [&](const core::Logprobs& given) { scored.push_back(given.chosen.token); };
  EXPECT_EQ(rig.run(request).tokens, solo_reply(request, 10));
  EXPECT_EQ(scored, Tokens(request.prompt.begin() + 1, request.prompt.end()));
  request.prompt[5] = kPoisonToken;
  EXPECT_EQ(rig.run(request).error, "the model gave non-finite logits at position 6");
}

TEST(Steering, AFailingGuideFailsItsRequestAlone) {
  Rig rig(fake_plan(), 2, 64, 128);
  core::LaneRequest request = make_request(4, 10);
  rig.add(request);
  request.guide = std::make_shared<HashGuide>(1, 3);
  const core::Finish failed = rig.run(request);
  EXPECT_EQ(failed.error, "the guide gave up");
  EXPECT_EQ(failed.tokens.size(), 3U);
  EXPECT_EQ(rig.finish(0).reason, FinishReason::kLength);
}

}  // namespace
}  // namespace tf::testing
