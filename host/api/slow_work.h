#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <future>
#include <list>
#include <mutex>

namespace tf::host {

// Threads for work that may wait for long, on a download, a decoder or a tower, and so would use up the few that
// parse requests. They start when there is work and end when there is none. Any thread may post.
class SlowWork {
 public:
  // The task must not throw.
  void post(std::function<void()> task);

 private:
  void run();

  std::mutex mutex_;
  std::deque<std::function<void()>> tasks_;
  size_t running_ = 0;
  std::list<std::future<void>> threads_;  // last, so that its end waits for the tasks while they can still be taken
};

}  // namespace tf::host
