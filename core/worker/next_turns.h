#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <thread>

#include "core/worker/protocol.h"

namespace tf::core {

// Works out, on a thread of its own, what the prompts after the last few replies will start with, so that the worker
// can read those while it is idle. Any thread may call it.
class NextTurns {
 public:
  // `send` is given each NextTurn, encoded.
  explicit NextTurns(std::function<void(wire::Packet)> send);

  void add(ReplyOrder finished);
  // Nothing is worked out for a model while it is busy.
  void set_idle(uint32_t model, bool is_idle);

 private:
  void run(const std::stop_token& stop);

  std::function<void(wire::Packet)> send_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<ReplyOrder> finished_;
  std::set<uint32_t> busy_;
  std::jthread thread_;
};

}  // namespace tf::core
