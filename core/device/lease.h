#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "abi/device.h"
#include "core/device/device.h"

namespace tf::core {

// Each keeps a buffer allocated.
using SharedBuffers = std::vector<std::shared_ptr<void>>;

// One instance's use of a device, as the tf_device that it is lent. Made, used and destroyed on the model thread; takes
// back whatever the instance still holds.
class DeviceLease {
 public:
  // Leases of one `lineage` share lane buffers (abi/handover.h). With 0 it starts a lineage of its own.
  DeviceLease(std::shared_ptr<Device> device, Target target, std::string checkpoint_id, uint64_t lineage = 0);
  DeviceLease(const DeviceLease&) = delete;
  DeviceLease& operator=(const DeviceLease&) = delete;
  ~DeviceLease() { take_back(); }

  const tf_device& abi() const { return abi_; }
  FairMutex& turns() { return device_->turns(); }
  // Frees all that the instance still held. Call it once the instance is destroyed.
  void take_back();

  uint64_t lineage() const { return lineage_; }
  std::set<void*> lane_buffers() const;
  // References to the filled named buffers that hold no lanes, which keep the weights allocated across a swap.
  SharedBuffers share_weights() const;
  // Of TF_MEMORY_DEVICE: what the instance was lent, and has not given back.
  uint64_t held_bytes() const;
  // The bytes of weights that an earlier holder had already filled.
  uint64_t reused_bytes() const { return reused_bytes_; }

 private:
  struct Named {
    std::string key;
    uint32_t memory = TF_MEMORY_DEVICE;
    uint64_t bytes = 0;
    bool holds_lanes = false;
  };

  static DeviceLease& of(const tf_device* self) { return *static_cast<DeviceLease*>(self->host); }
  static void* stream(const tf_device* self, uint32_t index);
  static tf_status acquire(const tf_device* self, const char* name, const char* layout_id, uint32_t memory,
                           uint64_t bytes, tf_buffer* buffer, tf_error* error);
  static void mark_filled(const tf_device* self, void* data);
  static void release(const tf_device* self, void* data);
  static tf_status account(const tf_device* self, int64_t bytes, tf_error* error);
  static void progress(const tf_device* self, uint64_t bytes_done, uint64_t bytes_total);

  std::shared_ptr<Device> device_;
  Target target_;
  tf_target abi_target_;
  std::string checkpoint_id_;
  uint64_t lineage_;
  std::map<uint32_t, void*> streams_;
  std::unordered_multimap<void*, uint64_t> held_;  // with their bytes of TF_MEMORY_DEVICE
  std::map<void*, Named> named_;                   // of those
  uint64_t reused_bytes_ = 0;
  uint64_t accounted_bytes_ = 0;
  int shown_percent_ = 0;
  std::chrono::steady_clock::time_point shown_at_ = std::chrono::steady_clock::now();
  tf_device abi_;
};

}  // namespace tf::core
