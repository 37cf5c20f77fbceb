#include "core/device/device.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "core/util/bytes.h"
#include "core/util/error.h"

namespace tf::core {

std::shared_ptr<Device> Device::open(const Target& target, std::optional<uint64_t> budget_bytes) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<Device>> devices;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Device> device = devices[target.name].lock();
  if (device) return device;
  try {
    if (!target.can_open()) throw std::runtime_error(target.reason);
    std::unique_ptr<Runtime> runtime = target.is_cuda() ? open_cuda_runtime(target) : open_cpu_runtime();
    const uint64_t budget = budget_bytes ? *budget_bytes : runtime->measure_budget();
    device = std::make_shared<Device>(std::move(runtime), !target.is_cuda() || target.integrated, budget);
  } catch (const std::runtime_error& error) {
    throw InputError(fmt::format("cannot use --target {}: {}", target.name, error.what()));
  }
  devices[target.name] = device;
  return device;
}

Device::Device(std::unique_ptr<Runtime> runtime, bool pinned_counts, uint64_t budget_bytes)
    : runtime_(std::move(runtime)), pinned_counts_(pinned_counts), budget_bytes_(budget_bytes) {}

uint64_t Device::available_bytes() const {
  const std::lock_guard lock(mutex_);
  return budget_bytes_ - used_bytes_;
}

tf_buffer Device::acquire(const std::string& key, uint32_t memory, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (const auto shared = by_key_.find(key); shared != by_key_.end()) {
    Buffer& buffer = buffers_.at(shared->second);
    ++buffer.holders;
    return {TF_BUFFER_SIZE, buffer.filled ? 1U : 0U, shared->second, bytes};
  }
  const uint64_t charged_bytes = memory == TF_MEMORY_DEVICE || pinned_counts_ ? bytes : 0;
  require_room(charged_bytes);
  // Buffers go by their addresses, so an empty one needs one too.
  void* data = runtime_->allocate(memory, std::max<uint64_t>(bytes, 1));
  used_bytes_ += charged_bytes;
  buffers_.emplace(data, Buffer{key, memory, charged_bytes});
  if (!key.empty()) by_key_.emplace(key, data);
  return {TF_BUFFER_SIZE, 0, data, bytes};
}

void Device::mark_filled(void* data) {
  const std::lock_guard lock(mutex_);
  buffers_.at(data).filled = true;
}

void Device::release(void* data) {
  const std::lock_guard lock(mutex_);
  Buffer& buffer = buffers_.at(data);
  if (--buffer.holders > 0) return;
  used_bytes_ -= buffer.charged_bytes;
  by_key_.erase(buffer.key);
  const uint32_t memory = buffer.memory;
  buffers_.erase(data);
  runtime_->deallocate(memory, data);
}

void Device::charge(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  require_room(bytes);
  used_bytes_ += bytes;
}

void Device::refund(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  used_bytes_ -= bytes;
}

void Device::require_room(uint64_t bytes) const {
  if (bytes > budget_bytes_ - used_bytes_) {
    throw std::runtime_error(fmt::format("only {} of the memory budget of {} is left",
                                         format_bytes(budget_bytes_ - used_bytes_), format_bytes(budget_bytes_)));
  }
}

}  // namespace tf::core
