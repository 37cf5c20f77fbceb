#include "tests/sdk/support/test_device.h"

#include <gtest/gtest.h>

#include <cstdio>
#include <cstring>
#include <new>

#include "core/device/sampler.h"

namespace tf::sdk::test {
namespace {

constexpr std::align_val_t kAlignment{256};

}  // namespace

int32_t host_sample(std::span<const float> logits, const tf_sampling& sampling, uint64_t position,
                    const tf_steering* steering) {
  return core::Sampler().sample(logits, sampling, position, steering);
}

TestDevice::TestDevice(uint32_t threads, const char* name, uint32_t compute_capability)
    : target_{TF_TARGET_SIZE, compute_capability, name, threads} {
  device_.size = TF_DEVICE_SIZE;
  device_.host = this;
  device_.target = &target_;
  device_.stream = [](const tf_device* self, uint32_t index) { return of(self).stream(index); };
  device_.acquire = [](const tf_device* self, const char*, const char*, uint32_t memory, uint64_t bytes,
                       tf_buffer* buffer, tf_error* error) { return of(self).acquire(memory, bytes, buffer, error); };
  device_.mark_filled = [](const tf_device*, void*) {};
  device_.release = [](const tf_device* self, void* data) { of(self).release(data); };
  device_.account = [](const tf_device*, int64_t, tf_error*) -> tf_status { return TF_OK; };
  device_.progress = [](const tf_device*, uint64_t, uint64_t) {};
  device_.sample = [](const tf_device*, const float* logits, uint32_t count, const tf_sampling* sampling,
                      uint64_t position, const tf_steering* steering) {
    return host_sample({logits, count}, *sampling, position, steering);
  };
}

TestDevice::~TestDevice() { EXPECT_EQ(loans_.size(), 0U) << "buffers were not given back"; }

uint64_t TestDevice::bytes_held() const {
  uint64_t bytes = 0;
  for (const auto& [data, loan] : loans_) bytes += loan.memory == TF_MEMORY_DEVICE ? loan.bytes : 0;
  return bytes;
}

void* TestDevice::allocate(uint32_t /*memory*/, uint64_t bytes) {
  return std::memset(::operator new(bytes, kAlignment), 0xFF, bytes);
}

void TestDevice::deallocate(uint32_t /*memory*/, void* data) { ::operator delete(data, kAlignment); }

tf_status TestDevice::acquire(uint32_t memory, uint64_t bytes, tf_buffer* buffer, tf_error* error) {
  if (memory == TF_MEMORY_DEVICE && bytes_held() + bytes > budget_) {
    std::snprintf(error->message, sizeof(error->message), "over the test's budget");
    return TF_OUT_OF_MEMORY;
  }
  *buffer = {TF_BUFFER_SIZE, 0, allocate(memory, bytes), bytes};
  loans_[buffer->data] = {memory, bytes};
  return TF_OK;
}

void TestDevice::release(void* data) {
  deallocate(loans_.at(data).memory, data);
  loans_.erase(data);
}

}  // namespace tf::sdk::test
