#include "host/http/mailbox.h"

#include <utility>

namespace tf::http {

Mailbox::Mailbox(uv_loop_t* loop) {
  bell_.data = this;
  uv_async_init(loop, &bell_, [](uv_async_t* bell) {
    for (const auto& task : static_cast<Mailbox*>(bell->data)->take()) task();
  });
}

void Mailbox::post(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  tasks_.push_back(std::move(task));
  if (tasks_.size() == 1) uv_async_send(&bell_);
}

void Mailbox::close() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }
  take();  // destroyed outside the lock, since what a task holds may post as it goes
  uv_close(reinterpret_cast<uv_handle_t*>(&bell_), nullptr);
}

std::vector<std::function<void()>> Mailbox::take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(tasks_, {});
}

}  // namespace tf::http
