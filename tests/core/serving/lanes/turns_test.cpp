#include <gmock/gmock.h>

#include "tests/core/serving/lanes/rig.h"

namespace tf::testing {
namespace {

class Turns : public ::testing::Test {
 protected:
  void start(uint32_t lanes, uint64_t pool_tokens = 4096) {
    rig = std::make_unique<Rig>(fake_plan(), lanes, 128, pool_tokens);
  }

  // Returns the index of the last.
  size_t add(size_t count, uint32_t tokens, uint64_t group = 0, const std::string& client = "", size_t prompt = 4) {
    while (count-- > 0) {
      core::LaneRequest& request = requests.emplace_back(make_request(prompt, tokens, requests.size()));
      request.group = group;
      request.client = client;
      rig->add(request);
    }
    return requests.size() - 1;
  }

  size_t steps_until_done(size_t index) {
    size_t steps = 0;
    for (; !rig->finishes[index] && !rig->batcher.idle(); ++steps) rig->step();
    return steps;
  }

  void TearDown() override {
    ASSERT_TRUE(rig->drain());
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_EQ(rig->finish(i).tokens, solo_reply(requests[i], requests[i].max_tokens.value_or(0))) << i;
    }
    EXPECT_THAT(rig->model.violations, ::testing::IsEmpty());
  }

  std::unique_ptr<Rig> rig;
  std::vector<core::LaneRequest> requests;
};

TEST_F(Turns, ANeighbourTakesALaneFromAGroupThatHasThemAll) {
  start(4);
  add(32, 50, 1);
  rig->step();
  EXPECT_EQ(steps_until_done(add(1, 3)), 3U);
  EXPECT_EQ(rig->status().evictions, 1U);
}

TEST_F(Turns, ANeighbourTakesPagesFromAGroupThatHasThemAll) {
  start(8, 256);
  add(32, 8, 1, "", 56);
  rig->step();
  EXPECT_LT(rig->status().active, 8U);
  EXPECT_EQ(steps_until_done(add(1, 1, 0, "", 100)), 1U);
}

TEST_F(Turns, WithOneLaneANeighbourWaitsForOneChoice) {
  start(1);
  add(32, 10, 1);
  rig->step();
  EXPECT_EQ(steps_until_done(add(1, 3)), 9U + 3);
  EXPECT_EQ(rig->status().evictions, 0U);
}

TEST_F(Turns, OneClientsBacklogDoesNotHoldUpAnother) {
  start(2);
  add(32, 10, 0, "busy");
  rig->step();
  EXPECT_EQ(steps_until_done(add(1, 3, 0, "quiet")), 9U + 3);
}

TEST_F(Turns, ABusyClientTakesNoLaneFromAQuieterOnesGroup) {
  start(5);
  add(2, 10, 1, "quiet");
  add(32, 10, 0, "busy");
  EXPECT_EQ(steps_until_done(1), 10U);
  EXPECT_EQ(rig->status().evictions, 0U);
}

TEST_F(Turns, AGroupKeepsALaneAmongManyNeighbours) {
  start(4);
  add(4, 20, 1);
  rig->step();
  add(32, 20);
  EXPECT_EQ(steps_until_done(0), 19U);
}

TEST_F(Turns, OneClientsRequestsGoInTheOrderOfTheirComing) {
  start(1);
  add(8, 2);
  for (size_t i = 0; i < 8; ++i) {
    EXPECT_EQ(steps_until_done(i), 2U);
    EXPECT_EQ(rig->finish(i).admitted_ahead, i);
  }
}

}  // namespace
}  // namespace tf::testing
