#pragma once

#include <cstdint>
#include <utility>

#include "abi/device.h"
#include "sdk/error.h"

namespace tf::sdk {

// Memory on loan from the host, given back on destruction. The device outlives it, and no queued work may.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;

  // A private buffer, with undefined contents. `memory` is TF_MEMORY_DEVICE or TF_MEMORY_PINNED.
  DeviceBuffer(const tf_device& device, uint64_t bytes, uint32_t memory = TF_MEMORY_DEVICE)
      : DeviceBuffer(device, nullptr, nullptr, bytes, memory) {}

  // A named buffer, which an earlier holder may have filled. Zero bytes ask nothing of the host.
  DeviceBuffer(const tf_device& device, const char* name, const char* layout_id, uint64_t bytes,
               uint32_t memory = TF_MEMORY_DEVICE)
      : device_(&device) {
    if (bytes == 0) return;
    buffer_.size = TF_BUFFER_SIZE;
    tf_error error{TF_ERROR_SIZE, {}};
    const tf_status status = device.acquire(&device, name, layout_id, memory, bytes, &buffer_, &error);
    if (status != TF_OK) throw Error(status, error.message);
  }

  DeviceBuffer(DeviceBuffer&& other) noexcept : device_(other.device_), buffer_(std::exchange(other.buffer_, {})) {}

  DeviceBuffer& operator=(DeviceBuffer&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(buffer_, other.buffer_);
    return *this;
  }

  ~DeviceBuffer() {
    if (buffer_.data != nullptr) device_->release(device_, buffer_.data);
  }

  template <typename T>
  T* as() const {
    return static_cast<T*>(buffer_.data);
  }
  void* data() const { return buffer_.data; }
  uint64_t bytes() const { return buffer_.bytes; }
  bool filled() const { return buffer_.filled != 0; }

  void mark_filled() {
    if (buffer_.data != nullptr) device_->mark_filled(device_, buffer_.data);
    buffer_.filled = 1;
  }

 private:
  const tf_device* device_ = nullptr;
  tf_buffer buffer_{};
};

}  // namespace tf::sdk
