#include "core/serving/lanes/scheduler.h"

#include <gtest/gtest.h>

#include <future>

#include "core/util/error.h"
#include "tests/core/serving/lanes/rig.h"
#include "tests/core/support/fixtures.h"

namespace tf::testing {
namespace {

using core::Finish;
using core::FinishReason;

class SchedulerTest : public ::testing::Test {
 protected:
  void TearDown() override {
    scheduler.reset();
    EXPECT_EQ(engine.model.violations, std::vector<std::string>());
  }

  std::future<Finish> submit(core::LaneRequest request) {
    const auto promise = std::make_shared<std::promise<Finish>>();
    request.on_finish = [promise](const Finish& finish) { promise->set_value(finish); };
    std::future<Finish> future = promise->get_future();
    scheduler->submit(std::move(request));
    return future;
  }

  FakeEngine engine{fake_plan(), 4, 1U << 30, 1U << 30};
  std::unique_ptr<core::Scheduler> scheduler =
      std::make_unique<core::Scheduler>([this] { return core::Engine{engine.load()}; }, std::vector<int32_t>());
};

TEST_F(SchedulerTest, ServesManyThreadsFromOne) {
  std::vector<std::thread> clients;
  clients.reserve(8);
  for (uint64_t client = 0; client < 8; ++client) {
    clients.emplace_back([this, client] {
      for (uint64_t turn = 0; turn < 10; ++turn) {
        const core::LaneRequest request = make_request(1 + client + turn, 20, client * 10 + turn);
        EXPECT_EQ(submit(request).get().tokens, solo_reply(request, 20));
      }
    });
  }
  for (std::thread& client : clients) client.join();
  EXPECT_EQ(scheduler->status().generated_tokens, 8U * 10 * 20);
}

TEST_F(SchedulerTest, StatusIsUpToDateWhenAFinishIsDelivered) {
  std::promise<core::EngineStatus> seen;
  core::LaneRequest request = make_request(4, 7);
  request.on_finish = [&](const Finish&) { seen.set_value(scheduler->status()); };
  scheduler->submit(request);
  const core::EngineStatus status = seen.get_future().get();
  scheduler.reset();
  EXPECT_EQ(status.active + status.queued, 0U);
  EXPECT_EQ(status.counters.at("rounds"), 7);
}

TEST_F(SchedulerTest, TimeToFirstTokenCountsFromArrival) {
  core::LaneRequest request = make_request(4, 1);
  request.arrival -= std::chrono::hours(1);
  const Finish finish = submit(request).get();
  EXPECT_GE(finish.time_to_first_token, 3600 + finish.prefill_seconds);
  EXPECT_EQ(finish.decode_seconds, 0);
}

TEST_F(SchedulerTest, StoppingFinishesEveryRequest) {
  std::vector<std::future<Finish>> finishes(6);
  for (std::future<Finish>& finish : finishes) finish = submit(make_request(4, std::nullopt));
  scheduler.reset();
  for (std::future<Finish>& finish : finishes) EXPECT_EQ(finish.get().reason, FinishReason::kCancelled);
  EXPECT_EQ(engine.model.open_lanes(), 0U);
}

TEST_F(SchedulerTest, ADeviceFaultShowsInTheStatus) {
  engine.model.interfere = [](const FakeModel::Call& call) { return call.name == "collect" ? TF_DEVICE_FAULT : TF_OK; };
  for (int i = 0; i < 2; ++i) EXPECT_EQ(submit(make_request(4, 7)).get().reason, FinishReason::kFailed);
  EXPECT_EQ(scheduler->status().fault, "device fault: collect went wrong");
}

TEST(SchedulerStart, ThrowsWhatLoadingThrows) {
  const core::Scheduler::Loader load = []() -> core::Engine { throw core::InputError("no weights"); };
  EXPECT_EQ(input_error([&] { const core::Scheduler scheduler(load, {}); }), "no weights");
}

}  // namespace
}  // namespace tf::testing
