#pragma once

#include <uv.h>

#include <functional>
#include <mutex>
#include <vector>

namespace tf::http {

// Carries tasks from any thread to the loop's, in order. It may outlive the loop once closed.
class Mailbox {
 public:
  explicit Mailbox(uv_loop_t* loop);

  // Tasks posted after `close` are dropped.
  void post(std::function<void()> task);
  // On the loop's thread.
  void close();

 private:
  std::vector<std::function<void()>> take();

  uv_async_t bell_{};
  std::mutex mutex_;
  std::vector<std::function<void()>> tasks_;
  bool closed_ = false;
};

}  // namespace tf::http
