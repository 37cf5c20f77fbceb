#include <gmock/gmock.h>

#include "tests/core/serving/lanes/rig.h"
#include "tests/core/support/dice.h"

namespace tf::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Le;

// Seconds on a simulated clock.
struct Machine {
  double prefill;  // of a pass's pieces, whatever their rows
  double row;
  double doubling;  // the position at which attention makes a row cost twice as much
  double round;
  double window;
};

constexpr Machine kLargeCard = {0.025, 60e-6, 150'000, 0.004, 0.0002};
constexpr Machine kLargeCardDenseModel = {0.005, 25e-6, 12'000, 0.005, 0.00003};
constexpr Machine kSmallCard = {0.09, 400e-6, 150'000, 0.025, 0.004};

class Passes : public ::testing::Test {
 protected:
  static constexpr uint32_t kContext = 70'000;

  void start(const Machine& machine, uint64_t cache_bytes = 0, uint32_t lookahead = 0) {
    tf_generate_plan plan = fake_plan_with_passes();
    plan.page_tokens = 64;
    rig = std::make_unique<Rig>(plan, 256, kContext, 1 << 22, std::vector<int32_t>(), [&](FakeEngine& fake) {
      fake.model.lookahead = lookahead;
      core::Engine engine{fake.load()};
      if (cache_bytes > 0) engine.cache = make_cache(fake, *engine.instance, cache_bytes);
      return engine;
    });
    rig->model.interfere = [this, machine, in_pass = false](const FakeModel::Call& call) mutable {
      double seconds = 0;
      if (call.name == "submit_pass" || (call.name == "prompt" && !in_pass)) seconds += machine.prefill;
      if (call.name == "prompt") {
        seconds += call.rows * machine.row * (1 + (call.position + call.rows / 2.0) / machine.doubling);
      }
      if (call.name == "submit") seconds += machine.round + machine.window * call.rows;
      in_pass = call.name == "submit_pass" || (in_pass && call.name != "collect");
      rig->now += seconds * dice.between(97, 103) / 100;
      return TF_OK;
    };
  }

  // Returns its index.
  size_t add(core::LaneRequest request) {
    requests.push_back(request);
    rig->add(std::move(request));
    return requests.size() - 1;
  }
  size_t add(size_t prompt_tokens, uint32_t max_tokens) {
    return add(make_request(prompt_tokens, max_tokens, requests.size()));
  }

  // Streams that note the pauses between their tokens.
  void add_listeners(size_t count, uint32_t tokens, int steps = 3) {
    while (count-- > 0) {
      core::LaneRequest request = make_request(20, tokens, requests.size());
      request.on_token = [this, last = 0.0](int32_t, bool) mutable {
        if (last > 0) longest_pause = std::max(longest_pause, rig->now - last);
        last = rig->now;
        return true;
      };
      add(request);
    }
    while (steps-- > 0) rig->step();
  }

  double seconds_until_done(size_t index) {
    const double started_at = rig->now;
    while (!rig->finishes[index]) rig->step();
    return rig->now - started_at;
  }

  void TearDown() override {
    ASSERT_TRUE(rig->drain());
    for (size_t i = 0; i < requests.size(); ++i) {
      ASSERT_EQ(rig->finish(i).tokens, solo_reply(requests[i], requests[i].max_tokens.value_or(0))) << i;
    }
    EXPECT_THAT(rig->model.violations, IsEmpty());
  }

  Dice dice{1};
  std::unique_ptr<Rig> rig;
  std::vector<core::LaneRequest> requests;
  double longest_pause = 0;
};

TEST_F(Passes, PromptsFillAPassWhenNobodyDecodes) {
  start(kLargeCard);
  for (int i = 0; i < 16; ++i) add(201, 1);
  rig->step();
  EXPECT_THAT(rig->rows_of("submit_pass"), ElementsAre(3200));
  EXPECT_TRUE(rig->batcher.idle());
  rig->model.calls.clear();
  seconds_until_done(add(9000, 1));
  EXPECT_THAT(rig->rows_of("prompt"), ElementsAre(8192, 807));
}

TEST_F(Passes, EveryLaneSharesOneRound) {
  start(kLargeCard);
  for (int i = 0; i < 300; ++i) add(5, 2);
  ASSERT_TRUE(rig->drain());
  EXPECT_THAT(rig->rows_of("submit"), ElementsAre(256, 256, 44, 44));
}

struct Load {
  Machine machine;
  size_t listeners;
};

class LongPrompt : public Passes, public ::testing::WithParamInterface<Load> {};

TEST_P(LongPrompt, StallsOthersByAtMost150MsAndKeepsMostOfItsSpeed) {
  start(GetParam().machine);
  const double alone = seconds_until_done(add(65536, 1));
  add_listeners(GetParam().listeners, 150);
  const double beside_others = seconds_until_done(add(65536, 1));
  EXPECT_FALSE(rig->finishes[1].has_value());
  EXPECT_LE(longest_pause, 0.150);
  EXPECT_GT(alone / beside_others, 0.5);
}

INSTANTIATE_TEST_SUITE_P(Loads, LongPrompt,
                         ::testing::Values(Load{kLargeCard, 1}, Load{kLargeCard, 128}, Load{kLargeCardDenseModel, 16}));

TEST_F(Passes, WhereNoPassCanBeThatShortAPromptStillKeepsMostOfItsSpeed) {
  start(kSmallCard);
  const double alone = seconds_until_done(add(9000, 1));
  add_listeners(1, 100);
  EXPECT_GT(alone / seconds_until_done(add(9000, 1)), 0.5);
  EXPECT_FALSE(rig->finishes[1].has_value());
}

TEST_F(Passes, AFirstPassThatWarmsUpIsSoonForgotten) {
  start(kLargeCard);
  rig->model.interfere = [this, timed = rig->model.interfere, delay = 2.0](const FakeModel::Call& call) mutable {
    if (call.name == "prompt") rig->now += std::exchange(delay, 0);
    return timed(call);
  };
  add_listeners(1, 100);
  EXPECT_LT(seconds_until_done(add(16000, 1)), 2 * 16000 * kLargeCard.row);
  EXPECT_LE(longest_pause, 0.150);
}

TEST_F(Passes, ABurstFillsItsPassesUpToTheBound) {
  start(kLargeCard);
  add_listeners(1, 100);
  size_t last = 0;
  for (int i = 0; i < 64; ++i) last = add(1024, 64);
  const double started_at = rig->now;
  while (rig->status().prompt_tokens < 64 * 1023) rig->step();
  EXPECT_LE(longest_pause, 0.150);
  // Passes of the full 150 ms, with every lane's window in each, would be the most that the bound allows.
  const double rows_a_pass = (0.150 - kLargeCard.prefill - kLargeCard.round - 64 * kLargeCard.window) / kLargeCard.row;
  EXPECT_LT(rig->now - started_at, 1.1 * 0.150 * 64 * 1023 / rows_a_pass);
  EXPECT_FALSE(rig->finishes[last].has_value());
}

TEST_F(Passes, ACrowdThatFindsTheServerIdleIsReadInFewPasses) {
  start(kLargeCard);
  add(1024, 64);
  rig->step();
  for (int i = 1; i < 64; ++i) add(1024, 64);
  while (rig->status().prompt_tokens < 64 * 1023) rig->step();
  const double passes_within_the_bound = 64 * 1023 * kLargeCard.row / (0.150 - kLargeCard.prefill - kLargeCard.round);
  EXPECT_LT(double(rig->rows_of("submit_pass").size()), 0.75 * passes_within_the_bound);
}

TEST_F(Passes, ALongPromptThatComesWithOthersKeepsTheBound) {
  start(kLargeCard);
  add_listeners(4, 150, 1);
  seconds_until_done(add(30000, 1));
  EXPECT_LE(longest_pause, 0.150);
}

TEST_F(Passes, SavingABurstsStatesToTheHostKeepsTheBound) {
  start(kLargeCard, 1 << 20);
  rig->model.interfere = [this, timed = rig->model.interfere](const FakeModel::Call& call) {
    if (call.name == "save") rig->now += 0.006;
    return timed(call);
  };
  add_listeners(1, 100);
  size_t last = 0;
  for (int i = 0; i < 200; ++i) last = add(20 + i % 7, 2);
  seconds_until_done(last);
  EXPECT_FALSE(rig->finishes[0].has_value());
  EXPECT_LE(longest_pause, 0.150);
}

TEST_F(Passes, AShortPromptPassesALongOneAndItsOneTokenWaitsForNoPiece) {
  start(kLargeCard);
  add(60'000, 1);
  rig->step();
  const size_t brief = add(200, 1);
  rig->model.calls.clear();
  rig->step();
  EXPECT_TRUE(rig->finishes[brief].has_value());
  EXPECT_THAT(rig->rows_of("submit_pass"), ElementsAre(Le(8192)));
}

TEST_F(Passes, APromptThatEndsHasItsWindowInTheNextPass) {
  start(kLargeCard);
  add(100, 5);
  add(60'000, 1);
  rig->step();
  rig->step();
  EXPECT_EQ(rig->status().generated_tokens, 1U);
  EXPECT_EQ(rig->engine.instance->mixed_passes(), 1U);
}

TEST_F(Passes, OneClientsAdmittedBacklogDoesNotHoldUpAnother) {
  start(kLargeCard);
  core::LaneRequest request = make_request(4000, 1);
  request.client = "busy";
  for (int i = 0; i < 40; ++i) add(request);
  rig->step();
  request = make_request(5000, 1);
  const size_t quiet = add(request);
  for (int step = 0; step < 4; ++step) rig->step();
  EXPECT_TRUE(rig->finishes[quiet].has_value());
}

TEST_F(Passes, ChoicesAndPromptsWithOnePrefixReadItOnce) {
  for (const uint32_t lookahead : {0, 1}) {
    requests.clear();
    start(kLargeCard, 1 << 20, lookahead);
    for (uint32_t question = 0; question < 3; ++question) {
      core::LaneRequest request = make_request(1401, 2);
      request.prompt[1000] = static_cast<int32_t>(question);
      for (request.sampling.seed = 0; request.sampling.seed < 4; ++request.sampling.seed) add(request);
    }
    ASSERT_TRUE(rig->drain());
    EXPECT_EQ(rig->status().prompt_tokens, 1400 + 2 * (400 + lookahead));
  }
}

TEST_F(Passes, NoPrefixIsSharedAcrossScopesOrWithoutRoomForItsState) {
  start(kLargeCard, 8 * 1100);
  core::LaneRequest request = make_request(1001, 1);
  for (const char* scope : {"", "one", "another"}) {
    request.cache_scope = scope;
    add(request);
  }
  for (int i = 0; i < 2; ++i) add(make_request(2001, 1, 7));
  rig->step();
  EXPECT_THAT(rig->rows_of("submit_pass"), ElementsAre(7000));
}

TEST_F(Passes, WhoWaitsForACancelledPromptReadsItsOwn) {
  start(kLargeCard, 1 << 20);
  for (int i = 0; i < 3; ++i) add(make_request(10'001, 1));
  rig->step();
  rig->handles[0].cancel();
  requests[0].max_tokens = 0;
  ASSERT_TRUE(rig->drain());
  EXPECT_EQ(rig->status().prompt_tokens, 8192U + 10'000);
}

TEST_F(Passes, NobodyWaitsForAStateThatItsLeaderWillResumePast) {
  start(kLargeCard, 1 << 22);
  for (int i = 0; i < 2; ++i) add(make_request(60'000, 1));
  rig->step();
  core::LaneRequest request = make_request(1100, 1);
  ++request.prompt[1000];
  const size_t brief = add(request);
  rig->step();
  EXPECT_TRUE(rig->finishes[brief].has_value());
}

TEST_F(Passes, AReplayTakesTheRowsThatACrowdLeaves) {
  start(kLargeCard);
  add_listeners(200, 50);
  core::LaneRequest request = make_request(20, 321);
  request.begun_reply = solo_reply(request, 320);
  const size_t replayed = add(request);
  // Its piece, ten full windows, and its last token.
  for (int step = 0; step < 12; ++step) rig->step();
  EXPECT_TRUE(rig->finishes[replayed].has_value());
}

TEST_F(Passes, LogprobsComeFromThePluginAndAPromptsFromItsOwnPieces) {
  start(kLargeCard);
  core::LaneRequest request = make_request(1000, 3);
  request.top_logprobs = 2;
  std::vector<int32_t> heard;
  request.on_logprobs = request.on_prompt_logprobs = [&](const core::Logprobs& given) {
    EXPECT_EQ(given.top.size(), 2U);
    heard.push_back(given.chosen.token);
  };
  seconds_until_done(add(request));
  std::vector<int32_t> wanted(request.prompt.begin() + 1, request.prompt.end());
  std::ranges::copy(solo_reply(request, 3), std::back_inserter(wanted));
  EXPECT_EQ(heard, wanted);
  EXPECT_THAT(rig->rows_of("prompt"), ElementsAre(999));
  EXPECT_THAT(rig->rows_of("submit"), Each(1));
  EXPECT_EQ(rig->model.logit_rows, 0U);

  request.prompt[5] = kPoisonToken;
  EXPECT_EQ(rig->run(request).error, "the model gave non-finite logits at position 6");
}

TEST_F(Passes, APassThatFailsEndsItsOwnStreamsAlone) {
  start(kLargeCard);
  rig->model.interfere = [status = tf_status{TF_INTERNAL}](const FakeModel::Call& call) mutable -> tf_status {
    return call.name == "submit_pass" ? std::exchange(status, TF_OK) : TF_OK;
  };
  add(1, 3);
  add(5000, 3);
  add(5000, 3);
  requests[0].max_tokens = requests[1].max_tokens = 0;
  rig->step();
  for (const size_t index : {0, 1}) EXPECT_EQ(rig->finish(index).error, "submit_pass went wrong");
}

}  // namespace
}  // namespace tf::testing
