#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

namespace tf::core {

// One thread that runs tasks in order. Any thread may give it some.
class TaskThread {
 public:
  TaskThread();
  // Runs what is still queued.
  ~TaskThread();

  // The task must not throw.
  void post(std::function<void()> task);

  // Waits for the task, and returns or throws what it does. Not to be called from a task.
  template <typename Task>
  auto call(Task task) {
    // The caller alone owns what is thrown: ThreadSanitizer cannot follow an exception that two threads share.
    std::packaged_task<decltype(task())()> packaged(std::move(task));
    auto result = packaged.get_future();
    const auto ran = std::make_shared<std::promise<void>>();
    const std::future<void> has_run = ran->get_future();
    post([&packaged, ran] {
      packaged();
      ran->set_value();
    });
    has_run.wait();
    return result.get();
  }

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::function<void()>> tasks_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tf::core
