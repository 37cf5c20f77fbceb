#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <future>
#include <list>
#include <mutex>

namespace tf::host {

// Threads for work that takes long, and so would use up the few that parse requests. They start when there is work and
// end when there is none. Any thread may post.
class SlowWork {
 public:
  explicit SlowWork(size_t most_threads) : most_threads_(most_threads) {}

  // The task may throw only bad_alloc.
  void post(std::function<void()> task);

 private:
  void run();

  const size_t most_threads_;
  std::mutex mutex_;
  std::deque<std::function<void()>> tasks_;
  size_t running_ = 0;
  std::list<std::future<void>> threads_;  // last, so that its end waits for the tasks while they can still be taken
};

}  // namespace tf::host
