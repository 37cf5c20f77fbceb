#include "core/worker/ledger.h"

#include <algorithm>
#include <utility>

#include "core/util/log.h"
#include "core/util/memory.h"

namespace tf::core {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint32_t kTwice = 2 * Ledger::kFaultWeight;

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

constexpr auto kTask = &Tasks::value_type::second;

bool is_sent(const Task& task) { return task.message != 0; }
bool is_stalled(const Task& task) { return is_sent(task) && !task.has_advanced; }
bool is_suspect(const Task& task) { return task.stalls >= kTwice; }

bool has_tokens(const Task& task) {
  const auto* reply = std::get_if<Task::Reply>(&task.work);
  return reply != nullptr && !reply->order.request.begun_reply.empty();
}

// A worker may go between a reply's last token and its finish.
std::optional<FinishReason> ending_of(const Task::Reply& reply, const Roster& roster) {
  const LaneRequest& request = reply.order.request;
  const uint32_t context = std::get<LanguageSummary>(roster.models[reply.order.model]).fit.context;
  const size_t most = request.max_tokens.value_or(context - request.prompt.size());
  if (reply.ending || most == 0 || request.begun_reply.size() < most) return reply.ending;
  return FinishReason::kLength;
}

}  // namespace

uint32_t Ledger::replies_of(uint32_t model) const {
  return std::ranges::count_if(tasks_, [&](const auto& entry) {
    const auto* reply = std::get_if<Task::Reply>(&entry.second.work);
    return reply != nullptr && reply->order.model == model;
  });
}

// A reply that a worker has is ended by it, so that its lane is free by then.
void Ledger::dispatch(WorkerProcess* worker) {
  for (auto entry = tasks_.begin(); entry != tasks_.end();) {
    Task& task = entry->second;
    const bool is_cancelled = task.cancelled->load();
    if (is_cancelled && is_sent(task) && !task.is_cancelling) {
      cancels_.push_back(entry->first);
      task.is_cancelling = true;
    }
    entry = is_cancelled && !is_sent(task) ? end(entry, FinishReason::kCancelled) : std::next(entry);
  }
  if (worker == nullptr) return;
  if (!cancels_.empty()) worker->send(Subject::kCancel, 0, wire::encode(cancels_));
  cancels_.clear();
  send(*worker, choose());
}

std::vector<Tasks::iterator> Ledger::choose() {
  std::vector<Tasks::iterator> chosen;
  const auto struck = std::ranges::find_if(
      tasks_, [](const Task& task) { return task.strikes >= kFaultWeight; }, kTask);
  if (struck != tasks_.end()) {
    if (!is_sent(struck->second)) chosen.push_back(struck);
    return chosen;
  }
  const bool has_suspects = std::ranges::any_of(tasks_, is_suspect, kTask);
  for (auto entry = tasks_.begin(); entry != tasks_.end(); ++entry) {
    const Task& task = entry->second;
    if (!is_sent(task) && (!has_suspects || (has_tokens(task) && !is_suspect(task)))) chosen.push_back(entry);
  }
  if (has_suspects && chosen.empty() && std::ranges::none_of(tasks_, is_stalled, kTask)) {
    chosen.push_back(std::ranges::find_if(tasks_, is_suspect, kTask));
  }
  return chosen;
}

// The replies go in one message, so that what a call's choices share goes once.
void Ledger::send(WorkerProcess& worker, const std::vector<Tasks::iterator>& chosen) {
  std::vector<Tasks::iterator> replies;
  for (const auto& entry : chosen) {
    if (const auto* job = std::get_if<Task::Job>(&entry->second.work)) {
      worker.send(job->subject, entry->first, job->body);
      entry->second.message = entry->first;
    } else {
      replies.push_back(entry);
    }
  }
  if (replies.empty()) return;
  const uint64_t message = replies.front()->first;
  const bool is_on_its_way = unless_out_of_memory([&] {
    wire::Writer out;
    out.put(replies.size());
    for (const auto& entry : replies) out.put(std::get<Task::Reply>(entry->second.work).order);
    worker.send(Subject::kReplies, message, out.take());
  });
  for (const auto& entry : replies) entry->second.message = message;
  if (!is_on_its_way) take(message, out_of_memory_failure());
}

template <typename Give>
void Ledger::advance(uint64_t id, const Give& give) {
  const auto entry = tasks_.find(id);
  if (entry == tasks_.end()) return;
  Task& task = entry->second;
  task.has_advanced = has_advanced_ = true;
  task.stalls = task.strikes = 0;
  try {
    give(std::get<Task::Reply>(task.work));
  } catch (const std::exception& error) {  // a callback's, or the allocator's
    end(entry, FinishReason::kFailed, {Failure::Kind::kOther, error.what()});
    cancels_.push_back(id);
  }
}

void Ledger::take(Progress progress, const std::function<void()>& before_finishes) {
  for (auto& scored : progress.prompt_logprobs) {
    advance(scored.first, [&](Task::Reply& reply) {
      reply.order.request.on_prompt_logprobs(std::move(scored.second));
      ++reply.order.request.begun_scores;
    });
  }
  const Clock::time_point now = Clock::now();
  size_t taken = 0;
  for (const Progress::Token& next : progress.tokens) {
    Logprobs* logprobs = next.has_logprobs ? &progress.logprobs.at(taken++) : nullptr;
    advance(next.id, [&](Task::Reply& reply) {
      LaneRequest& request = reply.order.request;
      if (request.begun_reply.empty()) reply.first_token_at = now;
      reply.last_token_at = now;
      request.begun_reply.push_back(next.token);
      if (next.is_eos || next.is_stop) reply.ending = next.is_eos ? FinishReason::kEos : FinishReason::kStopped;
      if (logprobs != nullptr) request.on_logprobs(std::move(*logprobs));
      if (request.on_token) request.on_token(next.token, next.is_eos);
    });
  }
  Tasks finished;
  for (const auto& [id, how] : progress.finishes) finished.insert(tasks_.extract(id));
  before_finishes();
  for (auto& [id, how] : progress.finishes) {
    const auto entry = finished.find(id);
    if (entry != finished.end()) finish(std::get<Task::Reply>(entry->second.work), std::move(how));
  }
}

void Ledger::take(uint64_t message, Answer answer) {
  if (const auto* failure = std::get_if<Failure>(&answer)) {
    for (auto entry = tasks_.begin(); entry != tasks_.end();) {
      entry = entry->second.message == message ? end(entry, FinishReason::kFailed, *failure) : std::next(entry);
    }
  } else if (Tasks::node_type job = tasks_.extract(message)) {
    std::get<Task::Job>(job.mapped().work).answer.set_value(std::move(answer));
    has_advanced_ = true;
    ++served_;
  }
}

void Ledger::pin(const std::vector<uint64_t>& ids, const KeptBuild& build) {
  for (const uint64_t id : ids) {
    if (const auto entry = tasks_.find(id); entry != tasks_.end()) {
      std::get<Task::Reply>(entry->second.work).order.build = build;
    }
  }
}

KeptBuild Ledger::unpin(const std::function<bool(const KeptBuild&)>& was_called) {
  KeptBuild failing;
  for (const auto& [id, task] : tasks_) {
    const auto* reply = std::get_if<Task::Reply>(&task.work);
    if (reply == nullptr || !reply->order.build || !is_stalled(task) || task.stalls < kFaultWeight) continue;
    if (was_called(reply->order.build)) failing = reply->order.build;
  }
  for (auto& [id, task] : tasks_) {
    auto* reply = std::get_if<Task::Reply>(&task.work);
    if (!failing || reply == nullptr || reply->order.build != failing) continue;
    reply->order.build = nullptr;
    task.stalls = task.strikes = 0;
  }
  return failing;
}

void Ledger::lose_worker(uint32_t weight, const std::string& cause, const Roster& roster) {
  const bool is_one_sent = std::ranges::count_if(tasks_, is_sent, kTask) == 1;
  const bool is_one_stalled = std::ranges::count_if(tasks_, is_stalled, kTask) == 1;
  for (auto entry = tasks_.begin(); entry != tasks_.end();) {
    Task& task = entry->second;
    if (is_stalled(task)) {
      task.stalls += weight;
      task.strikes += is_one_stalled ? weight : 0;
    }
    const bool is_guilty = is_one_sent && is_stalled(task) && task.strikes >= kTwice;
    task.message = 0;
    task.has_advanced = task.is_cancelling = false;
    auto* reply = std::get_if<Task::Reply>(&task.work);
    if (reply != nullptr) reply->is_replayed = has_tokens(task);
    if (const std::optional<FinishReason> ending = reply != nullptr ? ending_of(*reply, roster) : std::nullopt) {
      entry = end(entry, *ending);
    } else if (is_guilty) {
      entry = end(entry, FinishReason::kFailed,
                  {Failure::Kind::kOther, "this request brings the engine down, also when it runs alone: " + cause});
    } else {
      ++entry;
    }
  }
  cancels_.clear();
  has_advanced_ = false;
}

void Ledger::end_all(FinishReason reason, const std::string& error) {
  while (!tasks_.empty()) end(tasks_.begin(), reason, {Failure::Kind::kOther, error});
}

Tasks::iterator Ledger::end(Tasks::iterator task, FinishReason reason, const Failure& failure) {
  if (auto* reply = std::get_if<Task::Reply>(&task->second.work)) {
    Finish how;
    how.reason = reason;
    how.error = failure.message;
    if (reason == FinishReason::kFailed) log_error("a request failed: {}", how.error);
    reply->is_replayed = !reply->order.request.begun_reply.empty();
    finish(*reply, std::move(how));
  } else {
    std::get<Task::Job>(task->second.work).answer.set_value(failure);
  }
  return tasks_.erase(task);
}

void Ledger::finish(Task::Reply& reply, Finish finish) {
  LaneRequest& request = reply.order.request;
  finish.prompt_tokens = static_cast<uint32_t>(request.prompt.size());
  finish.tokens.swap(request.begun_reply);
  if (reply.is_replayed) {  // no one worker has seen it all
    finish.time_to_first_token = finish.prefill_seconds = seconds(reply.first_token_at - request.arrival);
    finish.decode_seconds = seconds(reply.last_token_at - reply.first_token_at);
  }
  try {
    if (request.on_finish) request.on_finish(finish);
    if (finish.reason == FinishReason::kFailed || finish.reason == FinishReason::kCancelled) return;
    ++served_;
    finish.tokens.swap(request.begun_reply);
    on_reply_end_(std::move(reply.order));
  } catch (const std::exception& error) {
    log_error("a reply could not be delivered: {}", error.what());
  }
}

}  // namespace tf::core
