#include <gmock/gmock.h>

#include <random>

#include "core/device/budget.h"
#include "core/device/fit.h"
#include "core/util/bytes.h"
#include "tests/core/support/fixtures.h"

namespace tf::core {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr uint32_t kFullContext = 262'144;
constexpr uint32_t kPage = 64;

// A 74B hybrid at about 2.4 bits a weight.
tf_generate_plan large_model() {
  tf_generate_plan needs{};
  needs.max_context = kFullContext;
  needs.max_lanes = 16;
  needs.max_round_rows = 128;
  needs.max_piece_rows = 2048;
  needs.page_tokens = kPage;
  needs.weight_bytes = 22'500'000'000;
  needs.workspace_bytes = 600'000'000;
  needs.lane_bytes = 280'000'000;
  needs.token_bytes = 8192;
  return needs;
}

uint64_t card_of_24_gb() { return unopened_card_budget(24'092 * kMiB); }
uint64_t card_of_32_gb() { return unopened_card_budget(32'110 * kMiB); }

MemoryFit fit_card(const tf_generate_plan& needs, const CapacityOptions& wish, uint64_t budget) {
  Target card;
  card.name = "cuda";
  return fit_memory(needs, wish, card, budget);
}

tf_generate_plan with_passes(tf_generate_plan needs) {
  needs.features = TF_GENERATE_PASSES;
  needs.max_lanes = needs.max_round_rows = 256;
  needs.max_pass_rows = 8192;
  needs.pass_row_bytes = 250'000;
  return needs;
}

std::string refusal(const CapacityOptions& wish, uint64_t budget) {
  return testing::input_error([&] { fit_card(large_model(), wish, budget); });
}

TEST(Fit, AGb10GivesEveryLaneTheFullContextAndKeepsRoom) {
  const uint64_t budget = host_budget(115 * kGiB);
  EXPECT_EQ(budget, 107 * kGiB);
  Target gb10;
  gb10.name = "cuda";
  gb10.integrated = true;
  const MemoryFit fit = fit_memory(with_passes(large_model()), {}, gb10, budget);
  EXPECT_EQ(fit.lanes, 16U);
  EXPECT_EQ(fit.context, kFullContext);
  EXPECT_EQ(fit.pool_tokens, 16U * kFullContext);
  EXPECT_EQ(fit.reduction, "");
  EXPECT_GT(budget - fit.used_bytes(), 16 * kGiB);
}

TEST(Fit, A32GbCardSharesASmallerPool) {
  const MemoryFit fit = fit_card(large_model(), {}, card_of_32_gb());
  EXPECT_EQ(fit.lanes, 16U);
  EXPECT_EQ(fit.context, kFullContext);
  EXPECT_GT(fit.pool_tokens, kFullContext);
  EXPECT_LT(fit.pool_tokens, 2U * kFullContext);
  EXPECT_GT(card_of_32_gb() - fit.used_bytes() - fit.spare_bytes, kGiB);
}

TEST(Fit, A24GbCardGivesUpLanesAndThenContext) {
  const MemoryFit fit = fit_card(large_model(), {}, card_of_24_gb());
  EXPECT_EQ(fit.lanes, 1U);
  EXPECT_EQ(fit.context, (card_of_24_gb() - 23'980'000'000) / 8192 / kPage * kPage);
  EXPECT_THAT(fit.reduction, HasSubstr("--parallel from 16 to 1 and --context from 262144 to"));

  const MemoryFit roomier = fit_card(large_model(), {}, 27'500'000'000);
  EXPECT_EQ(roomier.context, kFullContext);
  EXPECT_EQ(roomier.lanes, 4U);
}

TEST(Fit, ALargeCardGetsManyLanesLargePassesAndAPoolToMatch) {
  for (const uint64_t gib : {78, 139}) {
    const MemoryFit fit = fit_card(with_passes(large_model()), {}, gib * kGiB);
    EXPECT_GE(fit.lanes, 128U);
    EXPECT_EQ(fit.context, kFullContext);
    EXPECT_EQ(fit.pass_rows, 8192U);
    EXPECT_EQ(fit.workspace_bytes, 600'000'000U + 6144U * 250'000);
    EXPECT_GT(fit.pool_tokens / fit.lanes, 8192U);
    EXPECT_GT(fit.budget_bytes - fit.used_bytes() - fit.spare_bytes, 6 * kGiB);
    EXPECT_EQ(fit.reduction, "");
  }
}

TEST(Fit, AContextThatIsCutAnywayLeavesAnEighthToPasses) {
  tf_generate_plan needs = with_passes(large_model());
  needs.max_context = 4 * kFullContext;
  needs.pass_row_bytes = 100'000;
  const uint64_t budget = 28'000'000'000;  // 4 GB for the context, and two workspaces of 2,048 more rows are 0.41
  const MemoryFit fit = fit_card(needs, {.context = {}, .lanes = 1}, budget);
  EXPECT_EQ(fit.pass_rows, 4096U);
  EXPECT_EQ(fit.context, (budget - 23'980'000'000 - 2 * 2048 * 100'000) / 8192 / kPage * kPage);
}

TEST(Fit, OnANearlyFullCardPassesComeBeforeTheLastLanes) {
  tf_generate_plan needs = with_passes(large_model());
  needs.pass_row_bytes = 100'000;
  const uint64_t one_lane = 23'980'000'000 + 16'384 * needs.token_bytes;
  const MemoryFit fit = fit_card(needs, {.context = 16'384, .lanes = {}}, one_lane + 12'000'000'000);
  EXPECT_EQ(fit.pass_rows, 8192U);
  EXPECT_EQ(fit.lanes, 1 + (12'000'000'000 - 2 * 6144 * 100'000) / 4 * 3 / needs.lane_bytes);
  EXPECT_GE(fit.pool_bytes, (12'000'000'000U - 2 * 6144 * 100'000) / 8);
}

TEST(Fit, ALongContextThatIsCutGivesLanesHalfOfItsExcess) {
  tf_generate_plan needs = large_model();
  needs.max_context = 4 * kFullContext;
  const uint64_t budget = 28'000'000'000;  // 4.02 GB for the context, of which 2.95 lie past 131,072 tokens
  const MemoryFit fit = fit_card(needs, {}, budget);
  EXPECT_EQ(fit.lanes, 6U);
  EXPECT_EQ(fit.context, (budget - 23'980'000'000 - 5 * needs.lane_bytes) / 8192 / kPage * kPage);
}

TEST(Fit, LanesWithoutRecurrentStateSurviveACutContext) {
  tf_generate_plan needs = large_model();
  needs.weight_bytes = 16'000'000'000;
  needs.lane_bytes = 16'384;
  needs.token_bytes = 131'072;
  const uint32_t longest = fit_card(needs, {.context = {}, .lanes = 1}, card_of_24_gb()).context;
  ASSERT_LT(longest, 131'072U);
  const MemoryFit fit = fit_card(needs, {}, card_of_24_gb());
  EXPECT_EQ(fit.lanes, 16U);
  EXPECT_GE(fit.context, longest - kPage);
}

TEST(Fit, PassesTakeNothingFromAShortContext) {
  const MemoryFit fit = fit_card(with_passes(large_model()), {}, card_of_24_gb());
  EXPECT_EQ(fit.context, fit_card(large_model(), {}, card_of_24_gb()).context);
  EXPECT_EQ(fit.pass_rows, 2048U);
}

TEST(Fit, TheCpuHasSixteenLanesUnlessMoreAreAskedFor) {
  const tf_generate_plan needs = with_passes(large_model());
  EXPECT_EQ(fit_memory(needs, {}, Target(), 500 * kGiB).lanes, 16U);
  EXPECT_EQ(fit_memory(needs, {.context = {}, .lanes = 256}, Target(), 500 * kGiB).lanes, 256U);
}

TEST(Fit, WhatIsAskedForIsKeptAndTheOtherGivesWay) {
  const MemoryFit by_lanes = fit_card(large_model(), {.context = {}, .lanes = 2}, card_of_24_gb());
  EXPECT_EQ(by_lanes.lanes, 2U);
  EXPECT_LT(by_lanes.context, 8192U);
  const MemoryFit both = fit_card(large_model(), {.context = 8192, .lanes = 4}, card_of_32_gb());
  EXPECT_EQ(both.pool_tokens, 4U * 8192);
  EXPECT_EQ(both.used_bytes(), 22'500'000'000 + 600'000'000 + 1'120'000'000 + 268'435'456);
}

TEST(Fit, RefusalsGiveTheNumbers) {
  EXPECT_THAT(refusal({.context = 8192, .lanes = 4}, card_of_24_gb()),
              AllOf(HasSubstr("--context 8192 and --parallel 4 does not fit"),
                    HasSubstr("needs 23.18 GiB and the budget is 22.65 GiB"), HasSubstr("weights 20.95 GiB")));
  EXPECT_THAT(refusal({}, 16 * kGiB), HasSubstr("the model does not fit"));
  EXPECT_THAT(refusal({.context = kFullContext + 1, .lanes = {}}, 100 * kGiB), HasSubstr("2 to 262144 tokens"));
  EXPECT_THAT(refusal({.context = {}, .lanes = 17}, 100 * kGiB), HasSubstr("1 to 16 lanes"));
  EXPECT_THAT(refusal({.context = {}, .lanes = 0}, 100 * kGiB), HasSubstr("1 to 16 lanes"));
}

TEST(Fit, AnyFitKeepsThePromisesOfTheAbi) {
  std::mt19937_64 random(1);
  int fitted = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    tf_generate_plan needs = trial % 2 == 0 ? large_model() : with_passes(large_model());
    needs.page_tokens = random() % 3 * 48;
    needs.token_bytes = random() % 4 * 8192;
    needs.max_round_rows = 1 + random() % 32;
    CapacityOptions wish;
    if (random() % 2 == 0) wish.context = 2 + random() % (kFullContext - 1);
    if (random() % 2 == 0) wish.lanes = 1 + random() % 16;
    const uint64_t budget = 22 * kGiB + random() % (20 * kGiB);
    MemoryFit fit;
    if (testing::input_error([&] { fit = fit_card(needs, wish, budget); }) != "no error") continue;
    ++fitted;
    ASSERT_EQ(fit.pass_rows % 2048, 0U);
    ASSERT_LE(fit.pass_rows, std::max(2048U, needs.max_pass_rows));
    const uint64_t workspace_bytes = needs.workspace_bytes + (fit.pass_rows - 2048) * needs.pass_row_bytes;
    ASSERT_LE(
        needs.weight_bytes + 2 * workspace_bytes + fit.lanes * needs.lane_bytes + fit.pool_tokens * needs.token_bytes,
        budget);
    ASSERT_EQ(fit.context, wish.context.value_or(fit.context));
    ASSERT_EQ(fit.lanes, wish.lanes.value_or(fit.lanes));
    ASSERT_LE(fit.lanes, needs.max_round_rows);
    if (needs.page_tokens == 0) {
      ASSERT_EQ(fit.pool_tokens, uint64_t{fit.lanes} * fit.context);
    } else {
      ASSERT_EQ(fit.pool_tokens % needs.page_tokens, 0U);
      ASSERT_GE(fit.pool_tokens, fit.context);
      ASSERT_LT(fit.pool_tokens, uint64_t{fit.lanes} * (fit.context + needs.page_tokens));
    }
  }
  EXPECT_GT(fitted, 1000);
}

TEST(HostMemory, IsTheLeastOfMemAvailableAndEachCgroupsRoom) {
  testing::TempFolder root;
  root.write("proc/meminfo", "MemTotal:  900 kB\nMemFree:  1 kB\nMemAvailable:   100 kB\n");
  EXPECT_EQ(available_host_bytes(root.path()), 102'400U);

  root.write("proc/self/cgroup", "0::/outer/inner\n");
  root.write("sys/fs/cgroup/outer/inner/memory.max", "max\n");
  root.write("sys/fs/cgroup/outer/memory.max", "50000\n");
  root.write("sys/fs/cgroup/outer/memory.current", "30000\n");
  root.write("sys/fs/cgroup/outer/memory.stat", "anon 18000\ninactive_file 10000\nactive_file 2000\n");
  EXPECT_EQ(available_host_bytes(root.path()), 32'000U);

  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
  root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n");
  EXPECT_EQ(available_host_bytes(root.path()), 8000U);
}

}  // namespace
}  // namespace tf::core
