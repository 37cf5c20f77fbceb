// Concurrent = solo, drafted = plain and resumed = fresh, whatever the limits, arrivals, cancels, evictions
// and pictures.
#include <gtest/gtest.h>

#include <deque>

#include "core/serving/drafting/adaptive_drafter.h"
#include "core/util/error.h"
#include "tests/core/serving/lanes/rig.h"
#include "tests/core/support/dice.h"

namespace tf::testing {
namespace {

using core::FinishReason;

constexpr int32_t kEos = 3;

std::unique_ptr<Rig> random_rig(Dice& dice, OracleDrafter*& oracle) {
  const uint32_t lanes = dice.between(1, 16);
  const uint32_t context = dice.between(8, 80);
  tf_generate_plan plan = fake_plan();
  plan.features = dice.one_in(2) ? TF_GENERATE_DRAWS : 0;
  plan.max_round_rows = dice.between(lanes, 4 * lanes);
  plan.max_window_rows = dice.between(1, 8);
  plan.max_piece_rows = dice.between(1, 40);
  plan.page_tokens = dice.between(0, 9);
  if (dice.one_in(2)) {
    plan.features |= TF_GENERATE_PASSES;
    plan.max_pass_rows = plan.max_piece_rows * dice.between(1, 4);
  }
  uint32_t pool_tokens = lanes * context;
  if (plan.page_tokens != 0) {
    const uint32_t least = (context + plan.page_tokens - 1) / plan.page_tokens;
    pool_tokens = dice.between(least, std::min(lanes, 3U) * least) * plan.page_tokens;
  }
  return std::make_unique<Rig>(plan, lanes, context, pool_tokens, std::vector{kEos}, [&](FakeEngine& fake) {
    fake.model.lookahead = dice.between(0, 1);
    fake.model.draft_is_right = [&dice] { return !dice.one_in(4); };
    fake.model.interfere = [&fake](const FakeModel::Call& call) {
      fake.now += 1 + 0.1 * call.rows;
      return TF_OK;
    };
    core::Engine engine{fake.load(dice.between(0, kFakeDepth))};
    if (dice.one_in(2)) {
      auto drafter = std::make_unique<OracleDrafter>(dice.between(0, 6));
      oracle = drafter.get();
      engine.drafter = std::move(drafter);
    } else if (!dice.one_in(4)) {
      engine.drafter = std::make_unique<core::AdaptiveDrafter>(*engine.instance);
    }
    if (!dice.one_in(4)) engine.cache = make_cache(fake, *engine.instance, dice.between(0, 3000));
    return engine;
  });
}

struct Client {
  core::LaneRequest request;
  size_t stop_after = 0;  // 0: never
  bool cancelled = false;
  std::vector<int32_t> heard;
};

void draw_request(Client& client, Dice& dice, uint32_t context, uint64_t seed) {
  const uint32_t prompt_tokens = dice.between(1, dice.one_in(4) ? context - 1 : context / 4);
  core::LaneRequest& request = client.request = make_request(prompt_tokens, std::nullopt, seed);
  // Prompts start alike, and part somewhere.
  std::fill_n(request.prompt.begin(), dice.one_in(2) ? prompt_tokens : dice.between(0, prompt_tokens), 1);
  request.shared = {dice.between(0, context), dice.between(0, context), dice.between(0, context)};
  request.next_prompt = [](std::span<const int32_t> tokens) { return std::vector(tokens.begin(), tokens.end()); };
  if (dice.one_in(4)) request.draft_depth = dice.between(1, 9);
  if (dice.one_in(2)) request.max_tokens = dice.between(1, context - prompt_tokens);
  if (dice.one_in(3)) request.sampling.temperature = 0;
  if (dice.one_in(3)) request.sampling.top_p = 0.8F;
  request.ignore_eos = dice.one_in(2);
  request.allow_drafts = !dice.one_in(4);
  if (dice.one_in(5)) client.stop_after = dice.between(1, 20);
  request.on_token = [&client](int32_t token, bool) {
    client.heard.push_back(token);
    return client.heard.size() != client.stop_after;
  };
}

// One of two pictures, in a usual place, so that prompts of equal tokens differ by their rows alone.
void add_picture(core::LaneRequest& request, Dice& dice) {
  const uint32_t position = dice.between(0, 1);
  if (position + 1 >= request.prompt.size()) return;
  const uint32_t count = std::min<uint32_t>(dice.one_in(2) ? 5 : 20, request.prompt.size() - 1 - position);
  const uint32_t picture = dice.between(0, 1);
  const auto values = std::make_shared<core::SharedBytes>(count * sizeof(uint16_t));
  for (uint32_t row = 0; row < count; ++row) reinterpret_cast<uint16_t*>(values->data())[row] = picture + row % 3;
  request.rows.push_back({position, count, 1, values, 0, std::to_string(picture)});
}

std::pair<FinishReason, std::vector<int32_t>> expected(const Client& client, uint32_t context) {
  core::LaneRequest request = client.request;
  for (const core::RowRun& run : request.rows) {
    std::copy_n(run.row(0), run.count, request.prompt.begin() + run.position);
  }
  std::vector<int32_t> reply;
  for (const int32_t token : solo_reply(request, request.max_tokens.value_or(context - request.prompt.size()))) {
    reply.push_back(token);
    if (token == kEos && !request.ignore_eos) return {FinishReason::kEos, reply};
    if (reply.size() == client.stop_after) return {FinishReason::kStopped, reply};
  }
  return {FinishReason::kLength, reply};
}

struct Coverage {
  uint64_t evictions = 0;
  uint64_t cancels = 0;
  uint64_t hits = 0;
  uint64_t mixed_passes = 0;
  uint64_t proposals = 0;
  uint64_t accepted = 0;
  uint64_t rejected = 0;
};

void run_traffic(uint64_t seed, Coverage& coverage) {
  Dice dice(seed);
  OracleDrafter* oracle = nullptr;
  const std::unique_ptr<Rig> rig = random_rig(dice, oracle);
  std::deque<Client> clients;
  while (clients.size() < 24) {
    Client& client = clients.emplace_back();
    draw_request(client, dice, rig->config.context, clients.size());
    if (rig->model.lookahead == 0 && dice.one_in(2)) add_picture(client.request, dice);
    client.request.client = dice.one_in(3) ? "another" : "";
    client.request.group = dice.between(0, 2);
    if (dice.one_in(6)) client.request.cache_scope = "apart";
    if (oracle != nullptr) oracle->learn(client.request);
    rig->add(client.request);
    for (uint32_t steps = dice.between(0, 5); steps > 0; --steps) rig->step();
    while (rig->batcher.idle() && rig->batcher.has_idle_work() && !dice.one_in(8)) rig->batcher.do_idle_work();
    if (dice.one_in(5)) {
      const uint32_t victim = dice.between(0, clients.size() - 1);
      clients[victim].cancelled = true;
      rig->handles[victim].cancel();
    }
  }
  rig->step();
  ASSERT_TRUE(rig->drain());
  ASSERT_EQ(rig->model.violations, std::vector<std::string>());
  ASSERT_EQ(rig->model.open_lanes(), 0U);
  ASSERT_EQ(rig->status().pool_tokens_used, 0U);

  coverage.evictions += rig->status().evictions;
  coverage.hits += rig->status().cache.hits;
  coverage.mixed_passes += rig->engine.instance->mixed_passes();
  coverage.proposals += rig->status().drafter_calls;
  for (size_t i = 0; i < clients.size(); ++i) {
    const core::Finish& finish = rig->finish(i);
    auto [reason, reply] = expected(clients[i], rig->config.context);
    if (clients[i].cancelled && finish.reason == FinishReason::kCancelled) {
      reason = FinishReason::kCancelled;
      reply.resize(std::min(reply.size(), finish.tokens.size()));
      ++coverage.cancels;
    }
    ASSERT_EQ(finish.reason, reason) << "request " << i;
    ASSERT_EQ(finish.tokens, reply) << "request " << i;
    ASSERT_EQ(clients[i].heard, reply) << "request " << i;
    ASSERT_EQ(finish.rounds + finish.accepted, reply.size()) << "request " << i;
    coverage.accepted += finish.accepted;
    coverage.rejected += finish.drafted - finish.accepted;
  }
}

TEST(RandomTraffic, EveryReplyEqualsItsSoloRun) {
  Coverage coverage;
  for (uint64_t seed = 0; seed < 340; ++seed) {
    ASSERT_NO_FATAL_FAILURE(run_traffic(seed, coverage)) << "seed " << seed;
  }
  EXPECT_GT(coverage.evictions, 200U);
  EXPECT_GT(coverage.hits, 100U);
  EXPECT_GT(coverage.mixed_passes, 200U);
  EXPECT_GT(coverage.proposals, 200U);
  EXPECT_GT(coverage.cancels, 200U);
  EXPECT_GT(coverage.accepted, 200U);
  EXPECT_GT(coverage.rejected, 200U);
}

TEST(Rows, APromptMayNotEndInOne) {
  core::LaneRequest request = make_request(8, 1);
  request.rows.push_back({4, 4, 1, nullptr, 0, "picture"});
  EXPECT_THROW(core::check_request(request, 1000, 100), core::InputError);
  request.rows.back().count = 3;
  EXPECT_NO_THROW(core::check_request(request, 1000, 100));
}

}  // namespace
}  // namespace tf::testing
