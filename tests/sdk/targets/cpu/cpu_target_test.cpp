#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <set>
#include <vector>

#include "sdk/cpu/thread_pool.h"
#include "tests/sdk/support/driver.h"
#include "tests/sdk/support/target_suite.h"

namespace tf::sdk::test {
namespace {

std::unique_ptr<TestDevice> open_cpu(uint32_t threads) { return std::make_unique<TestDevice>(threads); }

// As CUDA does, so that the engine's part of these is tested without a GPU.
const Target kDeferring = [] {
  Target target = Target::cpu();
  target.defers_stores = true;
  target.prefill_rows = 512;
  return target;
}();

ModelShape awkward_options() {
  ModelShape shape = awkward_shape();
  shape.blocks = "QXM";
  shape.chunks_prefills = true;
  return shape;
}

INSTANTIATE_TEST_SUITE_P(Cpu, TargetSuite,
                         testing::Values(Subject{"Bolt", &Target::cpu(), open_cpu, {}},
                                         Subject{"Awkward", &Target::cpu(), open_cpu, awkward_shape()},
                                         Subject{"OptionsDeferred", &kDeferring, open_cpu, awkward_options()}),
                         testing::PrintToStringParamName());

TEST(ThreadPool, AllItsThreadsTakePart) {
  cpu::ThreadPool pool(4);
  for (int loop = 0; loop < 20; ++loop) {
    std::latch all_inside(4);
    std::vector<std::thread::id> ids(4);
    pool.for_each(4, size_t{1} << 20, [&](size_t i) {
      all_inside.arrive_and_wait();
      ids[i] = std::this_thread::get_id();
    });
    ASSERT_EQ(std::set(ids.begin(), ids.end()).size(), 4U);
  }
}

TEST(ThreadPool, VisitsEveryItemOnce) {
  cpu::ThreadPool pool(4);
  for (size_t count = 0; count < 300; ++count) {
    std::vector<std::atomic<int>> visits(count);
    pool.for_each(count, size_t{1} << (count % 20), [&](size_t i) { ++visits[i]; });
    ASSERT_TRUE(std::ranges::all_of(visits, [](const std::atomic<int>& n) { return n == 1; })) << count;
  }
}

}  // namespace
}  // namespace tf::sdk::test
