#include <gmock/gmock.h>

#include <new>

#include "core/serving/drafting/adaptive_drafter.h"
#include "core/util/memory.h"
#include "tests/core/serving/lanes/rig.h"

namespace {

// Counts down this thread's allocations; the one that takes it to 0 fails.
thread_local uint64_t allocations_left = 0;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names for operator new
extern "C" void* __real__Znwm(size_t bytes);
extern "C" void* __wrap__Znwm(size_t bytes) {
  if (allocations_left > 0 && --allocations_left == 0) throw std::bad_alloc();
  return __real__Znwm(bytes);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace tf::testing {
namespace {

// A plugin throws nothing, so its allocations do not count.
template <auto kMember, typename Result, typename... Args>
void spare(tf_generate& table, Result (*function)(Args...)) {
  static const auto kInner = function;
  table.*kMember = [](Args... args) -> Result {
    struct Pause {
      uint64_t left = std::exchange(allocations_left, 0);
      ~Pause() { allocations_left = left; }
    } const pause;
    return kInner(args...);
  };
}

template <auto... kMembers>
void spare_all(tf_generate& table) {
  (spare<kMembers>(table, table.*kMembers), ...);
}

class OutOfMemory : public ::testing::TestWithParam<bool> {};

TEST_P(OutOfMemory, AnyOneFailedAllocationCostsAtMostOneRequest) {
  std::vector<core::LaneRequest> requests;
  for (uint64_t i = 0; i < 5; ++i) {
    core::LaneRequest& request = requests.emplace_back(make_request(8, 6, i));
    request.group = i < 3 ? 1 : 0;
    request.draft_depth = 2;
    request.on_logprobs = [](const core::Logprobs& /*logprobs*/) {};
  }
  uint64_t failed_requests = 0;
  for (uint64_t nth = 1, unused = 0; unused == 0; ++nth) {
    Rig rig(GetParam() ? fake_plan_with_passes() : fake_plan(), 3, 64, 192, {}, [](FakeEngine& fake) {
      spare_all<&tf_generate::open_lane, &tf_generate::close_lane, &tf_generate::prompt, &tf_generate::submit,
                &tf_generate::collect, &tf_generate::keep, &tf_generate::submit_pass>(fake.table);
      core::Engine engine{fake.load()};
      engine.drafter = std::make_unique<core::AdaptiveDrafter>(*engine.instance);
      return engine;
    });
    unused = nth;
    const auto counted = [&](const auto& work) {
      allocations_left = unused;
      while (!core::unless_out_of_memory(work)) continue;
      unused = std::exchange(allocations_left, 0);
    };
    for (const core::LaneRequest& request : requests) {
      auto stream = std::make_unique<core::Stream>(request);
      counted([&] { rig.batcher.add(std::move(stream)); });
      counted([&] { rig.batcher.step(); });
    }
    while (!rig.batcher.idle()) counted([&] { rig.batcher.step(); });

    const auto finished = rig.batcher.take_finished();
    ASSERT_EQ(finished.size(), requests.size()) << nth;
    uint64_t failed = 0;
    for (const auto& stream : finished) {
      if (stream->finish.reason == core::FinishReason::kFailed) {
        ++failed;
      } else {
        ASSERT_EQ(stream->finish.tokens, solo_reply(requests[stream->request.sampling.seed], 6)) << nth;
      }
    }
    ASSERT_LE(failed, 1U) << nth;
    ASSERT_THAT(rig.model.violations, ::testing::IsEmpty()) << nth;
    ASSERT_EQ(rig.model.open_lanes(), 0U) << nth;
    failed_requests += failed;
  }
  EXPECT_GT(failed_requests, 20U);
}

INSTANTIATE_TEST_SUITE_P(WithPassesOrNot, OutOfMemory, ::testing::Bool());

}  // namespace
}  // namespace tf::testing
