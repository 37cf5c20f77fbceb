#include "core/worker/next_turns.h"

#include <algorithm>
#include <utility>

#include "core/util/log.h"

namespace tf::core {
namespace {

constexpr size_t kMostWaiting = 16;

NextTurn predict(ReplyOrder order) {
  LaneRequest& request = order.request;
  request.prompt.insert(request.prompt.end(), request.begun_reply.begin(), request.begun_reply.end());
  std::vector<int32_t> next = request.next_prompt(request.prompt);
  return {order.model, std::move(request.prompt), std::move(request.rows), request.cache_scope, std::move(next)};
}

}  // namespace

NextTurns::NextTurns(std::function<void(wire::Packet)> send)
    : send_(std::move(send)), thread_([this](const std::stop_token& stop) { run(stop); }) {}

void NextTurns::add(ReplyOrder finished) {
  if (!finished.request.use_cache || !finished.request.next_prompt) return;
  finished.terms.reset();
  finished.build.reset();
  const std::lock_guard lock(mutex_);
  if (finished_.size() == kMostWaiting) finished_.pop_front();
  // Those that wait must not hold on to gigabytes of rows, which the prompt cache is mostly past anyway.
  if (!finished_.empty()) {
    for (RowRun& run : finished_.back().request.rows) run.values.reset();
  }
  finished_.push_back(std::move(finished));
  if (!busy_.contains(finished_.back().model)) wake_.notify_one();
}

void NextTurns::set_idle(uint32_t model, bool is_idle) {
  const std::lock_guard lock(mutex_);
  if (!is_idle) {
    busy_.insert(model);
  } else if (busy_.erase(model) > 0) {
    wake_.notify_one();
  }
}

void NextTurns::run(const std::stop_token& stop) {
  const auto next = [this] {
    return std::ranges::find_if(finished_, [&](const ReplyOrder& order) { return !busy_.contains(order.model); });
  };
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [&] { return next() != finished_.end(); }) && !stop.stop_requested()) {
    const auto found = next();
    ReplyOrder order = std::move(*found);
    finished_.erase(found);
    lock.unlock();
    try {
      send_(wire::encode(predict(std::move(order))));
    } catch (const std::exception& error) {  // the template's, or the allocator's
      log_debug("a reply will not be read again: {}", error.what());
    }
    lock.lock();
  }
}

}  // namespace tf::core
