#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "core/device/device.h"
#include "core/serving/cache/placement.h"

namespace tf::core {

// Equal blocks of memory, up to a budget. Device memory is taken at once. Host memory, which is slow to pin, is taken
// a slab at a time and never given back. Only `give_back` may be called off the model thread.
class BlockPool {
 public:
  BlockPool(std::shared_ptr<Device> device, const CachePlacement& placement);
  BlockPool(const BlockPool&) = delete;
  BlockPool& operator=(const BlockPool&) = delete;
  ~BlockPool();

  bool on_device() const { return placement_.on_device; }
  uint64_t block_bytes() const { return placement_.block_bytes; }
  uint64_t blocks_for(uint64_t bytes) const { return (bytes + block_bytes() - 1) / block_bytes(); }
  uint64_t capacity() const { return capacity_; }
  uint64_t free_blocks() const;
  uint64_t used_blocks() const { return allocated_ - free_blocks(); }

  bool can_grow() const { return allocated_ < capacity_; }
  // Adds a slab. If the memory is not to be had, the capacity falls to what there is.
  void grow();
  // That many are free.
  std::vector<void*> take(uint64_t count);
  void give_back(const std::vector<void*>& blocks);

 private:
  std::shared_ptr<Device> device_;
  CachePlacement placement_;
  uint64_t capacity_;
  uint64_t allocated_ = 0;
  std::vector<void*> slabs_;
  mutable std::mutex mutex_;
  std::vector<void*> free_;
};

}  // namespace tf::core
