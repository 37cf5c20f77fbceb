#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <semaphore>

#include "core/media/cancel.h"

namespace tf::core {

// Bounds how many hold something large, such as decoded pixels, at once.
class Places {
 public:
  struct Leave {
    void operator()(Places* places) const { places->free_.release(); }
  };
  using Place = std::unique_ptr<Places, Leave>;

  explicit Places(ptrdiff_t count) : free_(count) {}

  // Waits for one.
  Place take(const IsCancelled& is_cancelled) {
    constexpr std::chrono::milliseconds kCancelPeriod(50);
    while (!free_.try_acquire_for(kCancelPeriod)) throw_if_cancelled(is_cancelled);
    return Place(this);
  }

 private:
  std::counting_semaphore<> free_;
};

}  // namespace tf::core
