#include <gtest/gtest.h>

#include <numeric>

#include "core/serving/drafting/adaptive_drafter.h"
#include "tests/core/serving/lanes/rig.h"
#include "tests/core/support/dice.h"
#include "tests/core/support/fixtures.h"

namespace tf::testing {
namespace {

using Tokens = std::vector<int32_t>;

// Milliseconds on a simulated clock.
struct Machine {
  const char* name;
  uint32_t lanes;
  double round;
  double extra_row;
  double proposal;
};

void PrintTo(const Machine& machine, std::ostream* out) { *out << machine.name; }

constexpr Machine kGpu = {"gpu", 1, 3.7, 0.31, 1};
constexpr Machine kBusyGpu = {"busy_gpu", 16, 9.4, 0.166, 1};
constexpr Machine kCpu = {"cpu", 1, 100, 80, 30};

class Simulation {
 public:
  explicit Simulation(const Machine& machine) : machine_(machine) {
    rig.model.draft_is_right = [this] { return dice_.between(1, 100) <= percent_right; };
    rig.model.interfere = [this](const FakeModel::Call& call) {
      const double jitter = dice_.between(95, 105) / 100.0;
      if (call.name == "submit") rig.now += jitter * (machine_.round + machine_.extra_row * (call.rows - call.lane));
      if (call.name == "propose") rig.now += jitter * machine_.proposal + (--stalled_proposals >= 0 ? 10 : 0);
      return TF_OK;
    };
  }

  // Over plain decoding, for one reply in each lane.
  double speed_up(uint32_t tokens, const std::function<bool(int32_t, bool)>& on_token = nullptr) {
    const double started_at = rig.now;
    std::vector<core::LaneRequest> requests;
    for (uint32_t lane = 0; lane < machine_.lanes; ++lane) {
      requests.push_back(make_request(10, tokens, ++seeds_));
      requests.back().on_token = on_token;
      rig.add(requests.back());
    }
    EXPECT_TRUE(rig.drain());
    EXPECT_EQ(rig.finish(rig.finishes.size() - 1).tokens, solo_reply(requests.back(), tokens));
    EXPECT_EQ(rig.model.violations, std::vector<std::string>());
    return tokens * machine_.round / (rig.now - started_at);
  }

  uint32_t percent_right = 0;
  int stalled_proposals = 0;
  Rig rig{fake_plan(), 16, 4096, 65536, {}, [](FakeEngine& fake) {
            core::Engine engine{fake.load(kFakeDepth)};
            engine.drafter = std::make_unique<core::AdaptiveDrafter>(*engine.instance);
            return engine;
          }};

 private:
  Machine machine_;
  Dice dice_{7};
  uint64_t seeds_ = 0;
};

// With the best fixed depth, if every lane ended together.
double ideal_speed_up(const Machine& machine, double acceptance) {
  double best = 1;
  double tokens = 1;
  double chance = 1;
  for (uint32_t depth = 1; depth <= kFakeDepth; ++depth) {
    tokens += chance *= acceptance;
    best = std::max(
        best, tokens * machine.round / (machine.round + machine.proposal + machine.lanes * depth * machine.extra_row));
  }
  return best;
}

class Depth : public ::testing::TestWithParam<Machine> {};

TEST_P(Depth, ADrafterThatIsNeverRightCostsLittleFromTheFirstReplyOn) {
  Simulation simulation(GetParam());
  const double first = simulation.speed_up(256);
  const double second = simulation.speed_up(256);
  RecordProperty("speed_ups", std::to_string(first) + " " + std::to_string(second));
  EXPECT_GT(first, 0.93);
  EXPECT_GT(second, 0.96);
}

TEST_P(Depth, ComesNearTheBestFixedDepth) {
  for (const uint32_t percent : {30, 50, 70, 90, 100}) {
    Simulation simulation(GetParam());
    simulation.percent_right = percent;
    const double share = simulation.speed_up(2000) / ideal_speed_up(GetParam(), percent / 100.0);
    RecordProperty("share_at_" + std::to_string(percent), std::to_string(share));
    EXPECT_GT(share, 0.88) << percent << "% right";
  }
}

INSTANTIATE_TEST_SUITE_P(Machines, Depth, ::testing::Values(kGpu, kBusyGpu, kCpu));

TEST(Drafting, RecoversWhenTextTurnsPredictable) {
  Simulation simulation(kGpu);
  simulation.speed_up(1000);
  simulation.speed_up(1500, [&, count = 0](int32_t, bool) mutable {
    if (++count == 1000) simulation.percent_right = 100;
    return true;
  });
  // 500 tokens take 63 rounds at full depth.
  EXPECT_LT(simulation.rig.finish(1).rounds, 1000U + 63 + 45);
}

TEST(Drafting, RecoversFromASpellOfSlowProposals) {
  Simulation simulation(kGpu);
  simulation.percent_right = 80;
  simulation.stalled_proposals = 5;
  simulation.speed_up(1000);
  EXPECT_GT(simulation.speed_up(1000), 0.88 * ideal_speed_up(kGpu, 0.8));
}

TEST(Drafting, AllLanesDraftInOneBatch) {
  Simulation simulation(kBusyGpu);
  simulation.percent_right = 100;
  simulation.speed_up(256);
  const std::vector<uint32_t> rows = simulation.rig.rows_of("submit");
  EXPECT_EQ(std::ranges::max(rows), 128U);
  EXPECT_LE(simulation.rig.status().drafter_calls, rows.size());
}

TEST(Drafting, ADrafterThatFailsIsDroppedAndTheReplyIsTheSame) {
  const CapturedLog log;
  Simulation simulation(kGpu);
  Rig& rig = simulation.rig;
  rig.model.interfere = [](const FakeModel::Call& call) { return call.name == "propose" ? TF_INTERNAL : TF_OK; };
  core::LaneRequest request = make_request(10, 40);
  request.draft_depth = 4;
  EXPECT_EQ(rig.run(request).tokens, solo_reply(request, 40));
  EXPECT_EQ(rig.rows_of("propose").size(), 1U);
  EXPECT_NE(log.text().find("propose went wrong"), std::string::npos);
}

Tokens copy_after(const Tokens& tokens, uint32_t depth) {
  core::PromptLookup lookup;
  lookup.follow(tokens);
  return lookup.drafts(tokens, depth);
}

TEST(PromptLookup, CopiesWhatFollowedTheBestMatch) {
  EXPECT_EQ(copy_after({1}, 3), Tokens());
  EXPECT_EQ(copy_after({1, 2, 3, 9, 2, 3}, 3), Tokens());
  EXPECT_EQ(copy_after({1, 2, 3, 4, 5, 6, 1, 2, 3}, 3), Tokens({4, 5, 6}));
  EXPECT_EQ(copy_after({1, 2, 1, 2, 1}, 5), Tokens({2, 1, 2, 1, 2}));
  EXPECT_EQ(copy_after({1, 2, 3, 4, 5, 6, 7, 8, 100, 6, 7, 8, 200, 1, 2, 3, 4, 5, 6, 7, 8}, 1), Tokens({100}));
}

TEST(PromptLookup, FollowsALongCopyInFullWindowsAsItsIndexGrows) {
  Tokens text(6000);
  std::iota(text.begin(), text.begin() + 3000, 0);
  std::iota(text.begin() + 3000, text.end(), 0);
  core::PromptLookup lookup;
  core::Costs costs;
  for (const double extra : {0, 0, 7, 0, 7}) costs.round.record(extra, kGpu.round + extra * kGpu.extra_row);
  uint32_t rounds = 0;
  for (size_t length = 1; length + 32 < text.size(); ++rounds) {
    const auto known = std::span(text).first(length);
    lookup.follow(known);
    const core::Offer offer{false, lookup.chances(31)};
    const Tokens drafts = lookup.drafts(known, core::choose_depths({&offer, 1}, {1, 1, 127}, costs).by_offer[0]);
    ASSERT_TRUE(std::equal(drafts.begin(), drafts.end(), known.end()));
    length += drafts.size() + 1;
  }
  EXPECT_LT(rounds, 3000U + 3000 / 32 + 15);
}

}  // namespace
}  // namespace tf::testing
