#include "host/worker/outbox.h"

#include <chrono>
#include <utility>

#include "core/util/memory.h"

namespace tf::host {
namespace {

// So that the server knows an idle worker from one that stands still.
constexpr std::chrono::milliseconds kHeartbeat(200);

}  // namespace

Outbox::Outbox(core::Channel& channel)
    : channel_(channel), thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Outbox::set_status_source(StatusSource source) {
  const std::lock_guard lock(sending_);
  status_source_ = std::move(source);
}

void Outbox::add_prompt_logprobs(uint64_t id, core::Logprobs logprobs) {
  const std::lock_guard lock(mutex_);
  progress_.prompt_logprobs.emplace_back(id, std::move(logprobs));
}

void Outbox::add_token(core::Progress::Token token, std::optional<core::Logprobs> logprobs) {
  const std::lock_guard lock(mutex_);
  progress_.tokens.push_back(token);
  if (!logprobs) return;
  try {
    progress_.logprobs.push_back(std::move(*logprobs));
  } catch (const std::bad_alloc&) {
    progress_.tokens.pop_back();
    throw;
  }
  progress_.tokens.back().has_logprobs = true;
}

void Outbox::add_finish(uint64_t id, core::Finish finish) {
  finish.tokens.clear();
  core::retry_while_out_of_memory([&] {
    const std::lock_guard lock(mutex_);
    progress_.finishes.emplace_back(id, finish);
  });
}

void Outbox::flush() {
  {
    const std::lock_guard lock(mutex_);
    is_due_ = true;
  }
  wake_.notify_one();
}

// The status is read second, so that it is up to date for every finish.
void Outbox::send_now() {
  const std::lock_guard sending(sending_);
  std::unique_lock lock(mutex_);
  core::Progress progress = std::exchange(progress_, {});
  is_due_ = false;
  lock.unlock();
  core::retry_while_out_of_memory([&] {
    if (status_source_) progress.models = status_source_();
    channel_.send(core::Subject::kProgress, 0, core::wire::encode(progress));
  });
}

void Outbox::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    wake_.wait_for(lock, stop, kHeartbeat, [this] { return is_due_; });
    lock.unlock();
    send_now();
  }
}

}  // namespace tf::host
