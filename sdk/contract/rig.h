// What all the trials of a run share: the device, its guarded memory, and threads for the references.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "abi/device.h"
#include "sdk/base/device_buffer.h"
#include "sdk/contract/case.h"
#include "sdk/cpu/queue.h"

namespace tf::sdk::contract {

class Rig {
 public:
  Rig(const tf_device& device, uint64_t seed, bool small);

  const tf_device& device() const { return device_; }
  Where where() const { return where_; }
  uint64_t seed() const { return seed_; }
  bool small() const { return small_; }
  void* stream() const { return stream_; }
  cpu::Queue cpu_queue() { return {pool_, device_}; }

  // Between the host and the target's memory, either way. Done when it returns.
  void copy(void* to, const void* from, size_t bytes) const;
  void fill(void* to, uint8_t byte, size_t bytes) const;
  // Waits for what is queued. Throws if that faulted.
  void finish() const;

  // ThreadPool::split, but `body` may throw.
  void split(size_t count, size_t item_cost, const std::function<void(cpu::Range)>& body);

  // Something costly, such as weights, that the next trial may want too. Only the latest is kept.
  template <typename T, typename Make>
  const T& keep(const std::string& key, const Make& make) {
    if (kept_ == nullptr || key != kept_key_) {
      forget();
      kept_ = std::make_shared<T>(make());
      kept_key_ = key;
    }
    return *static_cast<const T*>(kept_.get());
  }
  void forget() { kept_.reset(); }

 private:
  const tf_device& device_;
  const Where where_;
  const uint64_t seed_;
  const bool small_;
  void* const stream_;
  cpu::ThreadPool pool_;
  std::string kept_key_;
  std::shared_ptr<void> kept_;
};

// One allocation, between guards.
class Buffer {
 public:
  enum class Use : uint8_t { kInput, kOutput, kScratch };

  static constexpr size_t kGuardBytes = 256;

  // Filled with `fill`.
  Buffer(Rig& rig, Use use, size_t bytes, uint8_t fill = 0xFF);

  Use use() const { return use_; }
  std::byte* data() const { return memory_.as<std::byte>() + kGuardBytes; }
  std::vector<std::byte> read() const;
  bool guards_whole() const;

  // For what a kernel changes in place: the bytes that reset() brings back, rather than the fill.
  void start_as(std::vector<std::byte> bytes) { start_ = std::move(bytes); }
  void reset() const;

 private:
  Rig& rig_;
  const Use use_;
  const size_t bytes_;
  const uint8_t fill_;
  DeviceBuffer memory_;
  std::vector<std::byte> start_;
};

}  // namespace tf::sdk::contract
