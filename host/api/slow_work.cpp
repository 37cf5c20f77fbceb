#include "host/api/slow_work.h"

#include <chrono>
#include <utility>

#include "core/util/memory.h"

namespace tf::host {

void SlowWork::post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  threads_.remove_if([](const std::future<void>& thread) {
    return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  if (running_ < most_threads_) {
    threads_.push_back(std::async(std::launch::async, [this] { run(); }));
    ++running_;
  }
  tasks_.push_back(std::move(task));
}

void SlowWork::run() {
  while (true) {
    std::unique_lock lock(mutex_);
    if (tasks_.empty()) {
      --running_;
      return;
    }
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    core::unless_out_of_memory(task);
  }
}

}  // namespace tf::host
