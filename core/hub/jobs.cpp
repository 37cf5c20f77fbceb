#include "core/hub/jobs.h"

#include <algorithm>
#include <future>
#include <vector>

namespace tf::core {

void run_jobs(size_t count, const std::function<void(size_t, const std::atomic<bool>& failed)>& job,
              const std::function<void()>& on_wait) {
  using namespace std::chrono_literals;
  constexpr size_t kConnections = 4;
  std::atomic<size_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const auto work = [&] {
    try {
      for (size_t i = next++; i < count && !failed; i = next++) job(i, failed);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  std::vector<std::future<void>> workers(std::min(count, kConnections));
  for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
  for (const std::future<void>& worker : workers) {
    while (worker.wait_for(250ms) == std::future_status::timeout) on_wait();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tf::core
