#include "core/serving/cache/block_pool.h"

#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <utility>

#include "core/util/bytes.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

constexpr uint64_t kHostSlabBlocks = 8;
constexpr uint64_t kSmallestPage = 4096;

}  // namespace

BlockPool::BlockPool(std::shared_ptr<Device> device, const CachePlacement& placement)
    : device_(std::move(device)), placement_(placement), capacity_(placement.bytes / placement.block_bytes) {
  if (on_device() && can_grow()) grow();
}

BlockPool::~BlockPool() {
  for (void* slab : slabs_) device_->release(slab);
}

uint64_t BlockPool::free_blocks() const {
  const std::lock_guard lock(mutex_);
  return free_.size();
}

void BlockPool::grow() {
  const uint64_t count = on_device() ? capacity_ : std::min(kHostSlabBlocks, capacity_ - allocated_);
  const uint64_t bytes = count * block_bytes();
  try {
    slabs_.reserve(slabs_.size() + 1);
    {
      // Blocks come back from destructors, which must not allocate.
      const std::lock_guard lock(mutex_);
      free_.reserve(allocated_ + count);
    }
    slabs_.push_back(device_->acquire("", on_device() ? TF_MEMORY_DEVICE : TF_MEMORY_PINNED, bytes).data);
  } catch (const std::runtime_error& error) {
    capacity_ = allocated_;
    log_warning("the prompt cache stays at {}: {}", format_bytes(capacity_ * block_bytes()), error.what());
    return;
  }
  auto* slab = static_cast<std::byte*>(slabs_.back());
  // Page faults are taken now, and not while a request waits for a save.
  for (uint64_t offset = 0; !on_device() && offset < bytes; offset += kSmallestPage) slab[offset] = {};
  allocated_ += count;
  const std::lock_guard lock(mutex_);
  for (uint64_t i = 0; i < count; ++i) free_.push_back(slab + i * block_bytes());
}

std::vector<void*> BlockPool::take(uint64_t count) {
  const std::lock_guard lock(mutex_);
  std::vector<void*> blocks(free_.end() - static_cast<ptrdiff_t>(count), free_.end());
  free_.resize(free_.size() - count);
  return blocks;
}

void BlockPool::give_back(const std::vector<void*>& blocks) {
  const std::lock_guard lock(mutex_);
  free_.insert(free_.end(), blocks.begin(), blocks.end());
}

}  // namespace tf::core
