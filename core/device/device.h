#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "core/device/runtime.h"
#include "core/device/target.h"
#include "core/util/fair_mutex.h"

namespace tf::core {

// An open target: one memory budget, and the buffers drawn from it. Any thread may use it.
class Device {
 public:
  // The process has one Device for each target, so that all its models share a budget; whoever opens it first sets
  // that, by default from what is free. Throws InputError if the target cannot be opened.
  static std::shared_ptr<Device> open(const Target& target, std::optional<uint64_t> budget_bytes);

  Device(std::unique_ptr<Runtime> runtime, bool pinned_counts, uint64_t budget_bytes);

  Runtime& runtime() { return *runtime_; }
  FairMutex& turns() { return turns_; }
  uint64_t available_bytes() const;

  // Shares the buffer that has this key, if there is one and the key is not empty. Throws std::runtime_error when the
  // budget or the memory runs out, as does `charge`.
  tf_buffer acquire(const std::string& key, uint32_t memory, uint64_t bytes);
  void mark_filled(void* data);
  // The last holder's release frees the buffer.
  void release(void* data);

  // For memory that a plugin allocates by itself.
  void charge(uint64_t bytes);
  void refund(uint64_t bytes);

 private:
  struct Buffer {
    std::string key;
    uint32_t memory = TF_MEMORY_DEVICE;
    uint64_t charged_bytes = 0;
    uint32_t holders = 1;
    bool filled = false;
  };

  void require_room(uint64_t bytes) const;

  const std::unique_ptr<Runtime> runtime_;
  const bool pinned_counts_;  // whether pinned and device memory are one and the same
  const uint64_t budget_bytes_;
  FairMutex turns_;
  mutable std::mutex mutex_;
  uint64_t used_bytes_ = 0;
  std::unordered_map<void*, Buffer> buffers_;
  std::unordered_map<std::string, void*> by_key_;
};

}  // namespace tf::core
