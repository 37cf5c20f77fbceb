#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace tf::core {

// A mutex that is granted in the order of asking. Each round, piece and step on a device holds the device's, so that a
// long job of one model cannot starve another's rounds.
class FairMutex {
 public:
  void lock() {
    std::unique_lock guard(mutex_);
    const uint64_t own = asked_++;
    changed_.wait(guard, [&] { return served_ == own; });
  }

  void unlock() {
    const std::lock_guard guard(mutex_);
    ++served_;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t asked_ = 0;
  uint64_t served_ = 0;
};

}  // namespace tf::core
