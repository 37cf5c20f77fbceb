#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "core/worker/channel.h"
#include "core/worker/protocol.h"

namespace tf::host {

// Gathers what the model threads produce, and sends it from a thread of its own, so that they never wait for the
// server. Any thread may call it.
class Outbox {
 public:
  using StatusSource = std::function<std::vector<core::EngineStatus>()>;

  explicit Outbox(core::Channel& channel);

  // The one before is not in use when this returns.
  void set_status_source(StatusSource source);

  void add_prompt_logprobs(uint64_t id, core::Logprobs logprobs);
  void add_token(core::Progress::Token token, std::optional<core::Logprobs> logprobs);
  void add_finish(uint64_t id, core::Finish finish);
  // Has all that was added sent as one message.
  void flush();
  // The same, on this thread.
  void send_now();

 private:
  void run(const std::stop_token& stop);

  core::Channel& channel_;
  std::mutex sending_;
  StatusSource status_source_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  core::Progress progress_;
  bool is_due_ = false;
  std::jthread thread_;
};

}  // namespace tf::host
