#include "core/device/device.h"

#include <gmock/gmock.h>

#include "core/device/lease.h"
#include "core/device/sampler.h"
#include "core/util/abi_error.h"
#include "tests/core/support/fixtures.h"

namespace tf::core {
namespace {

using ::testing::HasSubstr;

constexpr uint64_t kBudget = 1000;

class DeviceTest : public ::testing::Test {
 protected:
  tf_buffer acquire(const DeviceLease& lease, const char* name, const char* layout, uint64_t bytes) {
    tf_buffer buffer{TF_BUFFER_SIZE, 0, nullptr, 0};
    status = lease.abi().acquire(&lease.abi(), name, layout, TF_MEMORY_DEVICE, bytes, &buffer, error.get());
    return buffer;
  }

  Target target = cpu_target(2, "a test");
  std::shared_ptr<Device> device = Device::open(target, kBudget);
  tf_status status = TF_OK;
  AbiError error;
};

TEST_F(DeviceTest, ANamedBufferIsSharedAndOutlivesItsFirstHolder) {
  auto first = std::make_unique<DeviceLease>(device, target, "checkpoint");
  const tf_buffer made = acquire(*first, "weights", "v1", 100);
  EXPECT_EQ(made.filled, 0U);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(made.data) % 256, 0U);
  first->abi().mark_filled(&first->abi(), made.data);

  const DeviceLease second(Device::open(target, std::nullopt), target, "checkpoint");
  const tf_buffer shared = acquire(second, "weights", "v1", 100);
  EXPECT_EQ(shared.data, made.data);
  EXPECT_EQ(shared.filled, 1U);
  first.reset();
  EXPECT_EQ(device->available_bytes(), kBudget - 100);
  second.abi().release(&second.abi(), shared.data);
  EXPECT_EQ(device->available_bytes(), kBudget);
  EXPECT_EQ(acquire(second, "weights", "v1", 100).filled, 0U);
}

TEST_F(DeviceTest, ABuffersSizeStaysThePluginsOwn) {
  const DeviceLease lease(device, target, "checkpoint");
  for (const uint32_t size : {TF_BUFFER_SIZE + 8, TF_BUFFER_SIZE - 8}) {
    tf_buffer buffer{size, 0, nullptr, 0};
    status = lease.abi().acquire(&lease.abi(), nullptr, nullptr, TF_MEMORY_DEVICE, 100, &buffer, error.get());
    EXPECT_EQ(status, size > TF_BUFFER_SIZE ? TF_OK : TF_BAD_ARGUMENT);
    EXPECT_EQ(buffer.size, size);
    EXPECT_EQ(buffer.bytes, size > TF_BUFFER_SIZE ? 100U : 0U);
  }
}

TEST_F(DeviceTest, LendsTheHostsSampler) {
  const DeviceLease lease(device, target, "checkpoint");
  const tf_device& lent = lease.abi();
  const std::vector<float> logits = {1, 2, 3, 2};
  const tf_sampling sampling = to_abi({.seed = 7});
  const uint32_t only_the_first = 1;
  const tf_steering steering{TF_STEERING_SIZE, 0, nullptr, nullptr, nullptr, &only_the_first};
  for (uint64_t position = 0; position < 50; ++position) {
    EXPECT_EQ(lent.sample(&lent, logits.data(), 4, &sampling, position, nullptr),
              Sampler().sample(logits, sampling, position));
    EXPECT_EQ(lent.sample(&lent, logits.data(), 4, &sampling, position, &steering), 0);
  }
  EXPECT_EQ(lent.sample(&lent, nullptr, 0, &sampling, 0, nullptr), TF_TOKEN_NON_FINITE);
}

TEST_F(DeviceTest, EveryPartOfTheKeyCounts) {
  const DeviceLease lease(device, target, "checkpoint");
  const DeviceLease other(device, target, "another checkpoint");
  const void* data = acquire(lease, "weights", "v1", 10).data;
  EXPECT_NE(acquire(lease, "state", "v1", 10).data, data);
  EXPECT_NE(acquire(lease, "weights", "v2", 10).data, data);
  EXPECT_NE(acquire(lease, "weights", "v1", 11).data, data);
  EXPECT_NE(acquire(other, "weights", "v1", 10).data, data);
  EXPECT_NE(acquire(lease, nullptr, nullptr, 0).data, acquire(lease, nullptr, nullptr, 0).data);
}

TEST_F(DeviceTest, OneBudgetCoversAllLeasesAndIsTakenBack) {
  {
    const DeviceLease first(device, target, "a");
    const DeviceLease second(device, target, "b");
    const tf_device& lent = first.abi();
    EXPECT_EQ(lent.account(&lent, 600, error.get()), TF_OK);
    acquire(second, "pool", "v1", 401);
    EXPECT_EQ(status, TF_OUT_OF_MEMORY);
    EXPECT_EQ(error.text(), "cannot allocate 401 B for pool: only 400 B of the memory budget of 1000 B is left");
    acquire(second, "pool", "v1", 400);
    EXPECT_EQ(status, TF_OK);
    EXPECT_EQ(lent.account(&lent, 1, error.get()), TF_OUT_OF_MEMORY);
    EXPECT_EQ(lent.account(&lent, -601, error.get()), TF_BAD_ARGUMENT);
    EXPECT_EQ(lent.account(&lent, -100, error.get()), TF_OK);
    EXPECT_EQ(device->available_bytes(), 100U);
  }
  EXPECT_EQ(device->available_bytes(), kBudget);
}

TEST_F(DeviceTest, ALeaseCannotReleaseAnothersBuffer) {
  const testing::CapturedLog log;
  const DeviceLease holder(device, target, "a");
  const DeviceLease stranger(device, target, "a");
  stranger.abi().release(&stranger.abi(), acquire(holder, nullptr, nullptr, 10).data);
  EXPECT_EQ(device->available_bytes(), kBudget - 10);
  EXPECT_THAT(log.text(), HasSubstr("does not hold"));
}

TEST_F(DeviceTest, ProgressTakesAtMostTenLinesAndEndsAtTheWhole) {
  const testing::CapturedLog log;
  const DeviceLease lease(device, target, "a");
  for (uint64_t done = 0; done <= 1000; ++done) lease.abi().progress(&lease.abi(), done, 1000);
  EXPECT_LE(std::count(log.text().begin(), log.text().end(), '\n'), 10);
  EXPECT_THAT(log.text(), ::testing::EndsWith("loading weights: 100% of 1000 B\n"));
}

TEST(TargetTest, AutoTakesACardExactlyWhenThereIsOne) {
  const Target cuda = choose_target("cuda", 0);
  const Target chosen = choose_target("auto", 0);
  EXPECT_EQ(chosen.is_cuda(), cuda.can_open());
  EXPECT_NE(chosen.reason, "");
  EXPECT_GE(chosen.threads, 1U);
  EXPECT_EQ(testing::input_error([&] { Device::open(cuda, std::nullopt); }),
            cuda.can_open() ? "no error" : "cannot use --target cuda: " + chosen.reason);
  EXPECT_THAT(testing::input_error([] { choose_target("npu", 0); }), HasSubstr("--target npu"));
}

}  // namespace
}  // namespace tf::core
