#include <gmock/gmock.h>

#include "tests/core/serving/lanes/rig.h"

namespace tf::testing {
namespace {

using core::FinishReason;
using core::LaneRequest;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class BatcherTest : public ::testing::Test {
 protected:
  void TearDown() override { EXPECT_THAT(rig.model.violations, IsEmpty()); }

  // Fails the first such call only.
  void fail(const std::string& call_name, tf_status status) {
    rig.model.interfere = [call_name, status](const FakeModel::Call& call) mutable -> tf_status {
      return call.name == call_name ? std::exchange(status, TF_OK) : TF_OK;
    };
  }

  Rig rig{fake_plan(), 4, 8192, 32768};
};

TEST_F(BatcherTest, PiecesReadAllOfAPromptButItsLastToken) {
  const LaneRequest request = make_request(5000, 3);
  rig.add(request);
  ASSERT_TRUE(rig.drain());
  EXPECT_THAT(rig.rows_of("prompt"), ElementsAre(2048, 2048, 903));
  EXPECT_THAT(rig.rows_of("submit"), ElementsAre(1, 1, 1));
  EXPECT_EQ(rig.finish(0).tokens, solo_reply(request, 3));
  EXPECT_EQ(rig.finish(0).reason, FinishReason::kLength);
  EXPECT_EQ(rig.finish(0).prompt_tokens, 5000U);
}

TEST_F(BatcherTest, PiecesStartSmallWhileAnotherDecodes) {
  rig.add(make_request(1, 2));
  rig.add(make_request(4000, 1));
  ASSERT_TRUE(rig.drain());
  EXPECT_THAT(rig.rows_of("prompt"), ElementsAre(512, 1024, 2048, 415));
}

TEST_F(BatcherTest, ShortPromptsShareAStepAndTheRestQueue) {
  for (int i = 0; i < 6; ++i) rig.add(make_request(30, 2));
  rig.step();
  EXPECT_THAT(rig.rows_of("submit"), ElementsAre(4));
  EXPECT_EQ(rig.status().active, 4U);
  EXPECT_EQ(rig.status().queued, 2U);
  ASSERT_TRUE(rig.drain());
  EXPECT_THAT(rig.rows_of("submit"), ElementsAre(4, 4, 2, 2));
  EXPECT_EQ(rig.status().generated_tokens, 12U);
}

TEST_F(BatcherTest, LongAndShortPromptsDoNotStarveEachOther) {
  rig.add(make_request(8000, 1));
  rig.add(make_request(2049, 1));
  rig.step();
  rig.step();
  EXPECT_TRUE(rig.finishes[1].has_value());
  for (int step = 0; step < 5; ++step) {
    rig.add(make_request(2049, 1));
    rig.step();
  }
  EXPECT_TRUE(rig.finishes[0].has_value());
}

TEST_F(BatcherTest, CancellingAtAnyStageFreesTheLane) {
  rig.add(make_request(1, 100));
  for (int i = 0; i < 4; ++i) rig.add(make_request(5000, 100));
  rig.step();
  for (const core::RequestHandle& handle : rig.handles) handle.cancel();
  rig.model.calls.clear();
  rig.step();
  for (size_t i = 0; i < 5; ++i) EXPECT_EQ(rig.finish(i).reason, FinishReason::kCancelled);
  EXPECT_THAT(rig.rows_of("prompt"), IsEmpty());
  EXPECT_THAT(rig.rows_of("submit"), IsEmpty());
  EXPECT_EQ(rig.model.open_lanes(), 0U);
  EXPECT_EQ(rig.status().pool_tokens_used, 0U);
}

TEST_F(BatcherTest, NonFiniteLogitsAndAThrowingCallbackFailOnlyTheirRequests) {
  LaneRequest poisoned = make_request(5, 4);
  poisoned.prompt[2] = kPoisonToken;
  LaneRequest throwing = make_request(5, 4);
  throwing.on_token = [](int32_t, bool) -> bool { throw std::runtime_error("cannot decode"); };
  const LaneRequest sound = make_request(5, 4);
  for (const LaneRequest& request : {poisoned, throwing, sound}) rig.add(request);
  ASSERT_TRUE(rig.drain());
  EXPECT_THAT(rig.finish(0).error, HasSubstr("non-finite logits"));
  EXPECT_THAT(rig.finish(0).tokens, IsEmpty());
  EXPECT_EQ(rig.finish(1).error, "cannot decode");
  EXPECT_EQ(rig.finish(2).tokens, solo_reply(sound, 4));
}

class FailingCall : public BatcherTest, public ::testing::WithParamInterface<const char*> {};

TEST_P(FailingCall, AnErrorFailsItsRequestAndServingGoesOn) {
  fail(GetParam(), TF_INTERNAL);
  const LaneRequest request = make_request(5, 4);
  for (int i = 0; i < 2; ++i) {
    rig.add(request);
    ASSERT_TRUE(rig.drain());
  }
  EXPECT_EQ(rig.finish(0).reason, FinishReason::kFailed);
  EXPECT_EQ(rig.finish(0).error, std::string(GetParam()) + " went wrong");
  EXPECT_EQ(rig.finish(1).tokens, solo_reply(request, 4));
  EXPECT_EQ(rig.status().fault, "");
  EXPECT_EQ(rig.model.open_lanes(), 0U);
}

TEST_P(FailingCall, ADeviceFaultFailsEveryRequestFromThenOn) {
  fail(GetParam(), TF_DEVICE_FAULT);
  for (int i = 0; i < 6; ++i) rig.add(make_request(5, 4));
  rig.step();
  rig.add(make_request(5, 4));
  rig.step();
  for (size_t i = 0; i < 7; ++i) EXPECT_THAT(rig.finish(i).error, HasSubstr("device fault"));
  EXPECT_EQ(rig.status().fault, "device fault: " + std::string(GetParam()) + " went wrong");
}

INSTANTIATE_TEST_SUITE_P(Calls, FailingCall, ::testing::Values("open_lane", "prompt", "submit", "collect", "keep"));

TEST(Ending, EosEndsAReplyUnlessIgnoredAndTheContextAlwaysDoes) {
  LaneRequest request = make_request(10, std::nullopt);
  const std::vector<int32_t> whole = solo_reply(request, 54);
  Rig rig(fake_plan(), 2, 64, 128, {whole[0]});
  std::vector<bool> flags;
  request.on_token = [&](int32_t, bool is_eos) {
    flags.push_back(is_eos);
    return true;
  };
  rig.add(request);
  request.ignore_eos = true;
  rig.add(request);
  ASSERT_TRUE(rig.drain());
  EXPECT_EQ(rig.finish(0).reason, FinishReason::kEos);
  EXPECT_THAT(rig.finish(0).tokens, ElementsAre(whole[0]));
  EXPECT_EQ(rig.finish(1).reason, FinishReason::kLength);
  EXPECT_EQ(rig.finish(1).tokens, whole);
  EXPECT_EQ(std::count(flags.begin(), flags.end(), true), 1);
}

TEST(Drafts, RightOnesSaveRoundsAndAStopLandsInsideAWindow) {
  OracleDrafter drafter(0);
  Rig rig(fake_plan(), 1, 256, 256, {}, &drafter);
  LaneRequest request = make_request(10, 64);
  drafter.learn(request);
  rig.add(request);
  request.on_token = [count = 0](int32_t, bool) mutable { return ++count < 5; };
  rig.add(request);
  request.allow_drafts = false;
  rig.add(request);
  ASSERT_TRUE(rig.drain());
  EXPECT_EQ(rig.finish(0).tokens, solo_reply(request, 64));
  EXPECT_EQ(rig.finish(0).rounds, 2U);
  EXPECT_EQ(rig.finish(0).drafted, 62U);
  EXPECT_EQ(rig.finish(0).accepted, 62U);
  EXPECT_EQ(rig.finish(1).reason, FinishReason::kStopped);
  EXPECT_EQ(rig.finish(1).tokens, solo_reply(request, 5));
  EXPECT_EQ(rig.finish(1).rounds, 1U);
  EXPECT_EQ(rig.finish(2).rounds, 5U);
}

TEST(FullPool, TheNewestIsEvictedOnceAndReplayedInWideWindows) {
  Rig rig(fake_plan(), 2, 64, 64);
  const LaneRequest older = make_request(8, 56, 1);
  const LaneRequest newer = make_request(8, 56, 2);
  rig.add(older);
  rig.add(newer);
  ASSERT_TRUE(rig.drain());
  EXPECT_EQ(rig.status().evictions, 1U);
  EXPECT_THAT(rig.rows_of("prompt"), ElementsAre(7, 7, 7));
  EXPECT_THAT(rig.rows_of("submit"), ::testing::Contains(25));
  EXPECT_EQ(rig.finish(0).tokens, solo_reply(older, 56));
  EXPECT_EQ(rig.finish(1).tokens, solo_reply(newer, 56));
  EXPECT_THAT(rig.model.violations, IsEmpty());
}

}  // namespace
}  // namespace tf::testing
