#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "sdk/cpu/row_span.h"

namespace tf::sdk::cpu {

// Shares loops out among the calling thread and `threads - 1` others, which sleep when there is no work.
class ThreadPool {
 public:
  explicit ThreadPool(uint32_t threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // Calls `body`, which must not throw, on ranges that cover [0, count), and returns when all are done. `item_cost` is
  // a rough count of multiply-adds: a loop too small to be worth waking anyone runs on the caller.
  void split(size_t count, size_t item_cost, const std::function<void(Range)>& body);

  template <typename Body>
  void for_each(size_t count, size_t item_cost, const Body& body) {
    split(count, item_cost, [&](Range range) {
      for (size_t i = range.begin; i < range.end; ++i) body(i);
    });
  }

 private:
  struct Loop;

  void work();
  void stop();

  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable left_;
  // All are written under the mutex; the atomic ones are also watched without it.
  Loop* loop_ = nullptr;
  bool stopping_ = false;
  std::atomic<uint64_t> posts_ = 0;
  std::atomic<uint32_t> workers_inside_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace tf::sdk::cpu
