#pragma once

#include <cstdint>
#include <map>
#include <span>

#include "abi/device.h"
#include "abi/generate.h"

namespace tf::sdk::test {

int32_t host_sample(std::span<const float> logits, const tf_sampling& sampling, uint64_t position,
                    const tf_steering* steering = nullptr);

// Stands in for the host's device service. As it is, it lends CPU memory, full of NaNs so that reading what was never
// written shows; another target's overrides the three virtual functions.
class TestDevice {
 public:
  explicit TestDevice(uint32_t threads = 1, const char* name = "cpu", uint32_t compute_capability = 0);
  TestDevice(const TestDevice&) = delete;
  TestDevice& operator=(const TestDevice&) = delete;
  // Fails the test if a buffer is still held.
  virtual ~TestDevice();

  const tf_device& abi() const { return device_; }
  // Of TF_MEMORY_DEVICE.
  uint64_t bytes_held() const;
  void set_budget(uint64_t bytes) { budget_ = bytes; }

 protected:
  virtual void* allocate(uint32_t memory, uint64_t bytes);
  virtual void deallocate(uint32_t memory, void* data);
  virtual void* stream(uint32_t /*index*/) { return nullptr; }

 private:
  struct Loan {
    uint32_t memory;
    uint64_t bytes;
  };

  static TestDevice& of(const tf_device* device) { return *static_cast<TestDevice*>(device->host); }
  tf_status acquire(uint32_t memory, uint64_t bytes, tf_buffer* buffer, tf_error* error);
  void release(void* data);

  tf_target target_;
  tf_device device_{};
  uint64_t budget_ = UINT64_MAX;
  std::map<void*, Loan> loans_;
};

}  // namespace tf::sdk::test
