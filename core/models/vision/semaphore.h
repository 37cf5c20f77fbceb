#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <semaphore>

#include "core/media/cancel.h"

namespace tf::core {

// Limits how many threads hold something large, such as decoded pixels, at once.
class Semaphore {
 public:
  struct Release {
    void operator()(Semaphore* semaphore) const { semaphore->free_.release(); }
  };
  using Permit = std::unique_ptr<Semaphore, Release>;

  explicit Semaphore(ptrdiff_t count) : free_(count) {}

  // Waits for a permit, or throws once cancelled.
  Permit acquire(const IsCancelled& is_cancelled) {
    constexpr std::chrono::milliseconds kCancelPeriod(50);
    while (!free_.try_acquire_for(kCancelPeriod)) throw_if_cancelled(is_cancelled);
    return Permit(this);
  }

 private:
  std::counting_semaphore<> free_;
};

}  // namespace tf::core
