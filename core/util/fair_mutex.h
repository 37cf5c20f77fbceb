#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <thread>

namespace tf::core {

// A mutex that is granted in the order of asking. Each round, piece and step on a device holds the device's, so that a
// long job of one model cannot starve another's rounds.
class FairMutex {
 public:
  // While one lives, its thread's turns pass to the next in line after half a second. It is for code that may hang.
  struct Lapsing {
    Lapsing() { lapses_ = true; }
    Lapsing(const Lapsing&) = delete;
    Lapsing& operator=(const Lapsing&) = delete;
    ~Lapsing() { lapses_ = false; }
  };

  void lock() {
    std::unique_lock guard(mutex_);
    for (const uint64_t own = asked_++; served_ != own;) {
      if (!lapses_at_) {
        changed_.wait(guard);
      } else if (const Clock::time_point end = *lapses_at_; Clock::now() < end) {
        changed_.wait_until(guard, end);
      } else {
        pass_on();
      }
    }
    holder_ = std::this_thread::get_id();
    if (!lapses_) return;
    lapses_at_ = Clock::now() + std::chrono::milliseconds(500);
    changed_.notify_all();
  }

  void unlock() {
    const std::lock_guard guard(mutex_);
    if (holder_ == std::this_thread::get_id()) pass_on();
  }

 private:
  using Clock = std::chrono::steady_clock;

  void pass_on() {
    ++served_;
    holder_ = {};
    lapses_at_.reset();
    changed_.notify_all();
  }

  static inline thread_local bool lapses_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t asked_ = 0;
  uint64_t served_ = 0;
  std::thread::id holder_;
  std::optional<Clock::time_point> lapses_at_;
};

}  // namespace tf::core
