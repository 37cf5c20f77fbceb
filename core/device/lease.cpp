#include "core/device/lease.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <string_view>
#include <utility>

#include "abi/handover.h"
#include "core/device/sampler.h"
#include "core/util/abi_error.h"
#include "core/util/bytes.h"
#include "core/util/call_board.h"
#include "core/util/log.h"
#include "core/util/mapped_file.h"

namespace tf::core {
namespace {

std::atomic<uint64_t> lineages = 0;

int32_t sample(const tf_device*, const float* logits, uint32_t count, const tf_sampling* sampling, uint64_t position,
               const tf_steering* steering) {
  thread_local Sampler sampler;
  try {
    return count == 0 ? TF_TOKEN_NON_FINITE : sampler.sample({logits, count}, *sampling, position, steering);
  } catch (const std::exception& failure) {
    log_line(LogLevel::kError, failure.what());
    return TF_TOKEN_NON_FINITE;
  }
}

// A plugin may have made a matrix of its own, which lies in no file.
tf_status read_weights(const tf_device*, const void* from, uint64_t bytes, void* to, tf_error* error) {
  const MappedFile* file = MappedFile::holding(from);
  if (file == nullptr) {
    std::memcpy(to, from, bytes);
  } else if (!file->copy({static_cast<const char*>(from), bytes}, to)) {
    return refuse(error, TF_BAD_CHECKPOINT,
                  fmt::format("{} was cut short while it was being loaded, or cannot be read", file->path().string()));
  }
  return TF_OK;
}

void release_mapped(const tf_device*, const void* from, uint64_t bytes) {
  try {
    if (MappedFile* file = MappedFile::holding(from)) file->release({static_cast<const char*>(from), bytes});
  } catch (const std::exception& failure) {
    log_line(LogLevel::kError, failure.what());
  }
}

// Beside a card with memory of its own the page cache costs nothing, and spares a new worker the disk.
void keep_mapped(const tf_device*, const void* /*from*/, uint64_t /*bytes*/) {}

}  // namespace

DeviceLease::DeviceLease(std::shared_ptr<Device> device, Target target, std::string checkpoint_id, uint64_t lineage)
    : device_(std::move(device)),
      target_(std::move(target)),
      abi_target_(target_.abi()),
      checkpoint_id_(std::move(checkpoint_id)),
      lineage_(lineage != 0 ? lineage : ++lineages),
      abi_{TF_DEVICE_SIZE, this,        &abi_target_, stream,
           acquire,        mark_filled, release,      account,
           progress,       sample,      read_weights, target_.has_own_memory() ? keep_mapped : release_mapped} {
  device_->runtime().attach_thread();
}

void DeviceLease::take_back() {
  for (const auto& [index, handle] : std::exchange(streams_, {})) device_->runtime().destroy_stream(handle);
  for (const auto& [data, bytes] : std::exchange(held_, {})) device_->release(data);
  named_.clear();
  device_->refund(std::exchange(accounted_bytes_, 0));
}

std::set<void*> DeviceLease::lane_buffers() const {
  std::set<void*> buffers;
  for (const auto& [data, named] : named_) {
    if (named.holds_lanes) buffers.insert(data);
  }
  return buffers;
}

uint64_t DeviceLease::held_bytes() const {
  uint64_t total = 0;
  for (const auto& [data, bytes] : held_) total += bytes;
  return total;
}

SharedBuffers DeviceLease::share_weights() const {
  SharedBuffers weights;
  for (const auto& [data, named] : named_) {
    const bool filled = device_->acquire(named.key, named.memory, named.bytes).filled != 0;
    std::shared_ptr<void> share(data, [device = device_](void* buffer) { device->release(buffer); });
    if (filled && !named.holds_lanes) weights.push_back(std::move(share));
  }
  return weights;
}

void* DeviceLease::stream(const tf_device* self, uint32_t index) {
  DeviceLease& lease = of(self);
  try {
    auto found = lease.streams_.find(index);
    if (found == lease.streams_.end())
      found = lease.streams_.emplace(index, lease.device_->runtime().create_stream()).first;
    return found->second;
  } catch (const std::exception& failure) {
    log_line(LogLevel::kError, failure.what());
    return nullptr;
  }
}

tf_status DeviceLease::acquire(const tf_device* self, const char* name, const char* layout_id, uint32_t memory,
                               uint64_t bytes, tf_buffer* buffer, tf_error* error) {
  DeviceLease& lease = of(self);
  if (buffer == nullptr || !TF_HAS(buffer, tf_buffer, bytes)) {
    return refuse(error, TF_BAD_ARGUMENT, "acquire needs a tf_buffer to fill, with its size set");
  }
  if (memory != TF_MEMORY_DEVICE && memory != TF_MEMORY_PINNED) {
    return refuse(error, TF_BAD_ARGUMENT, fmt::format("memory kind {} is unknown", memory));
  }
  try {
    const bool holds_lanes = name != nullptr && std::string_view(name).starts_with(TF_LANE_BUFFER);
    const std::string key = name == nullptr ? ""
                                            : fmt::format("{}\n{}\n{}\n{} {} {}", lease.checkpoint_id_, name,
                                                          layout_id == nullptr ? "" : layout_id, memory, bytes,
                                                          holds_lanes ? lease.lineage_ : 0);
    const tf_buffer lent = lease.device_->acquire(key, memory, bytes);
    // Field by field: the struct is the plugin's, which may be of another release.
    buffer->filled = lent.filled;
    buffer->data = lent.data;
    buffer->bytes = lent.bytes;
    lease.held_.emplace(buffer->data, memory == TF_MEMORY_DEVICE ? bytes : 0);
    if (name != nullptr) lease.named_[buffer->data] = {key, memory, bytes, holds_lanes};
    if (buffer->filled != 0 && !holds_lanes) lease.reused_bytes_ += bytes;
    return TF_OK;
  } catch (const std::exception& failure) {
    return refuse(error, TF_OUT_OF_MEMORY,
                  fmt::format("cannot allocate {} for {}: {}", format_bytes(bytes), name == nullptr ? "a buffer" : name,
                              failure.what()));
  }
}

void DeviceLease::mark_filled(const tf_device* self, void* data) {
  DeviceLease& lease = of(self);
  if (lease.held_.contains(data)) lease.device_->mark_filled(data);
}

void DeviceLease::release(const tf_device* self, void* data) {
  DeviceLease& lease = of(self);
  const auto held = lease.held_.find(data);
  if (held == lease.held_.end()) {
    if (data != nullptr) log_warning("a plugin released a buffer that it does not hold");
    return;
  }
  lease.held_.erase(held);
  if (!lease.held_.contains(data)) lease.named_.erase(data);
  lease.device_->release(data);
}

tf_status DeviceLease::account(const tf_device* self, int64_t bytes, tf_error* error) {
  DeviceLease& lease = of(self);
  const uint64_t amount = bytes < 0 ? 0 - static_cast<uint64_t>(bytes) : static_cast<uint64_t>(bytes);
  if (bytes < 0) {
    if (amount > lease.accounted_bytes_) return refuse(error, TF_BAD_ARGUMENT, "more bytes were freed than allocated");
    lease.device_->refund(amount);
    lease.accounted_bytes_ -= amount;
    return TF_OK;
  }
  try {
    lease.device_->charge(amount);
    lease.accounted_bytes_ += amount;
    return TF_OK;
  } catch (const std::exception& failure) {
    return refuse(error, TF_OUT_OF_MEMORY, fmt::format("cannot allocate {}: {}", format_bytes(amount), failure.what()));
  }
}

// A line for each tenth, unless they come too fast to read.
void DeviceLease::progress(const tf_device* self, uint64_t bytes_done, uint64_t bytes_total) {
  DeviceLease& lease = of(self);
  note_call_progress();
  if (bytes_total == 0) return;
  bytes_done = std::min(bytes_done, bytes_total);
  const auto percent = static_cast<int>(static_cast<double>(bytes_done) / static_cast<double>(bytes_total) * 100);
  if (percent / 10 <= lease.shown_percent_ / 10) return;
  const auto now = std::chrono::steady_clock::now();
  if (percent < 100 && now - lease.shown_at_ < std::chrono::milliseconds(500)) return;
  lease.shown_percent_ = percent;
  lease.shown_at_ = now;
  log_info("loading weights: {}% of {}", percent, format_bytes(bytes_total));
}

}  // namespace tf::core
