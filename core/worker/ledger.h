#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/worker/process.h"
#include "core/worker/protocol.h"

namespace tf::core {

using Answer = std::variant<wire::Packet, Failure>;

// A reply or a job that has not ended, with all that a new worker needs to go on with it.
struct Task {
  struct Reply {
    ReplyOrder order;  // its request's `begun_reply` grows
    bool is_replayed = false;
    std::optional<FinishReason> ending = {};  // once its last token has come
    std::chrono::steady_clock::time_point first_token_at = {};
    std::chrono::steady_clock::time_point last_token_at = {};
  };
  struct Job {
    Subject subject;
    std::shared_ptr<const wire::Packet> body;
    std::promise<Answer> answer = {};
  };

  std::variant<Reply, Job> work;
  std::shared_ptr<std::atomic<bool>> cancelled = std::make_shared<std::atomic<bool>>(false);

  // In the present worker.
  uint64_t message = 0;  // the id that it was sent under; 0 until it is
  bool has_advanced = false;
  bool is_cancelling = false;
  // The weight of the faults since it last advanced, and of those at which every other task had advanced.
  uint32_t stalls = 0;
  uint32_t strikes = 0;
};
using Tasks = std::map<uint64_t, Task>;  // by id, which is their order of arrival

// The open tasks. It sends them to a worker, gives their callbacks what comes back, and after a fault finds out which
// one caused it, if any did. It lives on one thread, where the callbacks run.
//
// A task that brings the worker down does so again without having advanced. One that is the only such task runs alone
// next, and fails if that ends the same way. Several are let in one at a time, until only one is left.
class Ledger {
 public:
  using OnReplyEnd = std::function<void(ReplyOrder order)>;

  // `on_reply_end` is given each reply that has run its course, after its on_finish.
  explicit Ledger(OnReplyEnd on_reply_end) : on_reply_end_(std::move(on_reply_end)) {}

  void add(Tasks& tasks) { tasks_.merge(tasks); }
  bool empty() const { return tasks_.empty(); }
  // Those that have not ended.
  uint32_t replies_of(uint32_t model) const;
  uint64_t served() const { return served_; }
  // Whether any task has advanced in the present worker.
  bool has_advanced() const { return has_advanced_; }

  // Sends what is due. With no worker, it only drops what was cancelled.
  void dispatch(WorkerProcess* worker);
  // `before_finishes` runs once `replies_of` no longer counts them.
  void take(Progress progress, const std::function<void()>& before_finishes);
  void take(uint64_t message, Answer answer);
  // These replies must be replayed on that build.
  void pin(const std::vector<uint64_t>& ids, const KeptBuild& build);
  // After a fault. If such a build has now failed twice to replay a reply, frees all its replies and returns it.
  KeptBuild unpin(const std::function<bool(const KeptBuild&)>& was_called);

  // The worker has gone. Unless `weight` is 0, a task may be to blame; see kFaultWeight.
  void lose_worker(uint32_t weight, const std::string& cause, const Roster& roster);
  void end_all(FinishReason reason, const std::string& error);

  // Of a crash or a hang. A fault that more likely came from outside counts half.
  static constexpr uint32_t kFaultWeight = 2;

 private:
  std::vector<Tasks::iterator> choose();
  void send(WorkerProcess& worker, const std::vector<Tasks::iterator>& chosen);
  template <typename Give>
  void advance(uint64_t id, const Give& give);
  void finish(Task::Reply& reply, Finish finish);
  // Returns the next task.
  Tasks::iterator end(Tasks::iterator task, FinishReason reason, const Failure& failure = {});

  OnReplyEnd on_reply_end_;
  Tasks tasks_;
  std::vector<uint64_t> cancels_;  // to be sent
  uint64_t served_ = 0;
  bool has_advanced_ = false;
};

}  // namespace tf::core
