#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <utility>

#include "sdk/cpu/thread_pool.h"

namespace tf::idol::cpu {

// A job as a queue of loops, which is worked off a little at a time.
class Schedule {
 public:
  explicit Schedule(uint32_t threads) : threads_(std::max(threads, 1U)), pool_(threads_) {}

  // `item_cost` is a rough count of multiply-adds. `body` must not throw.
  void add(size_t count, size_t item_cost, std::function<void(sdk::cpu::Range)> body) {
    loops_.push_back({0, count, std::max<size_t>(item_cost, 1), std::move(body), {}});
  }
  // Runs on the caller's thread.
  void add(std::function<void()> task) { loops_.push_back({0, 0, 1, {}, std::move(task)}); }
  void clear() { loops_.clear(); }

  // Works for some tens of milliseconds. True when nothing is left.
  bool step() {
    for (size_t spent = 0; spent < kStepCost * threads_ && !loops_.empty();) {
      Loop& loop = loops_.front();
      const size_t count = std::min(loop.end - loop.next, (kStepCost / loop.item_cost + 1) * threads_);
      if (loop.task) {
        loop.task();
      } else {
        pool_.split(count, loop.item_cost, [&](sdk::cpu::Range part) {
          loop.body({loop.next + part.begin, loop.next + part.end});
        });
      }
      spent += count * loop.item_cost;
      loop.next += count;
      if (loop.next == loop.end) loops_.pop_front();
    }
    return loops_.empty();
  }

 private:
  static constexpr size_t kStepCost = size_t{1} << 29;  // for each thread

  struct Loop {
    size_t next;
    size_t end;
    size_t item_cost;
    std::function<void(sdk::cpu::Range)> body;
    std::function<void()> task;
  };

  const size_t threads_;
  sdk::cpu::ThreadPool pool_;
  std::deque<Loop> loops_;
};

}  // namespace tf::idol::cpu
