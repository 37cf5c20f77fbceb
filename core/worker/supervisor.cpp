#include "core/worker/supervisor.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <utility>

#include "core/models/language/schedulers.h"
#include "core/util/log.h"
#include "core/util/memory.h"
#include "core/worker/watchdog.h"

namespace tf::core {
namespace {

using Kind = WorkerEnd::Kind;

constexpr std::array kKindNames = {"crash", "hang", "device", "kill", "start"};
constexpr uint64_t kLoadMessage = 1;
constexpr std::chrono::milliseconds kTick(50);
// For the prompt cache's last files, or a profiler's report.
constexpr std::chrono::seconds kExitPatience(30);
constexpr size_t kShownRestarts = 8;

constexpr double kSettledSeconds = 10;
constexpr double kFirstBackOff = 0.25;
constexpr double kMostBackOff = 4;
constexpr uint32_t kMostFailedStarts = 6;

template <typename Summary>
std::string difference(const Summary& old, const Summary& next) {
  if (old.target.name != next.target.name) return fmt::format("{} is gone: {}", old.target.name, next.target.reason);
  if (old.weights_id != next.weights_id) return "its checkpoint has changed on disk since the server started";
  if constexpr (std::is_same_v<Summary, LanguageSummary>) {
    if (old.fit.context != next.fit.context) return fmt::format("its context would be {}", next.fit.context);
    if (old.tower) return next.tower ? difference(*old.tower, *next.tower) : next.no_vision_reason;
  }
  return {};
}

// Why replies would not be the same on what a new worker has loaded; empty if they would.
std::string difference(const Roster& old, const Roster& next) {
  for (size_t i = 0; i < old.models.size(); ++i) {
    std::string why = std::visit(
        [&]<typename Summary>(const Summary& model) {
          const auto* successor = std::get_if<Summary>(&next.models.at(i));
          const std::string how = successor != nullptr ? difference(model, *successor) : "it is of another kind";
          return how.empty() ? how : fmt::format("{} is not as it was: {}", model.name, how);
        },
        old.models[i]);
    if (!why.empty()) return why;
  }
  return {};
}

// The budget that the models on a target were fitted to; nothing if none is a language model.
std::optional<uint64_t> budget_of(const Roster& roster, const std::string& target) {
  std::optional<uint64_t> most_left;  // language models load last, and each finds what the others have left
  uint64_t others = 0;
  const auto add = [&](const auto& other) { others += other.target.name == target ? other.device_bytes : 0; };
  for (const ModelSummary& model : roster.models) {
    const auto* language = std::get_if<LanguageSummary>(&model);
    if (language == nullptr) std::visit(add, model);
    if (language != nullptr && language->tower) add(*language->tower);
    if (language != nullptr && language->target.name == target) {
      most_left = std::max(most_left.value_or(0), language->fit.budget_bytes);
    }
  }
  return most_left ? std::optional(*most_left + others) : std::nullopt;
}

// Later workers must give the context that open requests were checked against. One that was cut is asked for, and may
// fill the budget to the last page, so the host's memory, whose free part never stands still, is not measured again.
// Asking for one that is whole would give the prompt cache's room to the lanes, so it waits until a start has failed.
void keep_fits(const Roster& roster, bool has_failed, std::vector<ModelSource>& models) {
  for (size_t i = 0; i < models.size(); ++i) {
    ModelOptions& options = models[i].options;
    const Target target = std::visit([](const auto& model) { return model.target; }, roster.models[i]);
    if (!options.memory_bytes && !target.has_own_memory()) options.memory_bytes = budget_of(roster, target.name);
    const auto* language = std::get_if<LanguageSummary>(&roster.models[i]);
    if (language != nullptr && (has_failed || language->fit.context < language->needs.max_context)) {
      options.capacity.context = language->fit.context;
    }
  }
}

const WorkerEnd::Call* call_into(const KeptBuild& build, const WorkerEnd& end) {
  const auto found = std::ranges::find(end.calls, build_key(build->info.build_id), &WorkerEnd::Call::build);
  return found == end.calls.end() ? nullptr : &*found;
}

// A kill, and a worker that stands still as a whole, are seldom its own doing.
bool is_from_outside(const WorkerEnd& end) {
  return end.kind == Kind::kKill || (end.kind == Kind::kHang && end.calls.empty());
}

// A GPU reports its fault to whoever calls next, and a plugin may have threads of its own.
bool may_be_anyones(const WorkerEnd& end) { return end.kind == Kind::kDevice || end.calls.empty(); }

Failure trial_failure(const KeptBuild& build, const WorkerEnd& end) {
  const WorkerEnd::Call* call = call_into(build, end);
  return {Failure::Kind::kInput, fmt::format("it {}{}", end.what, call != nullptr ? " in " + call->name : "")};
}

}  // namespace

Supervisor::Supervisor(const std::vector<std::filesystem::path>& plugin_folders,
                       const std::vector<ModelOptions>& models, const ReloadOptions& options)
    : options_(options),
      found_builds_(find_builds(plugin_folders)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      statuses_(models.size()),
      next_turns_([this](wire::Packet turn) {
        const std::lock_guard lock(mutex_);
        turns_inbox_.push_back(std::move(turn));
        wake();
      }),
      ledger_([this](ReplyOrder order) {
        if (models_[order.model].options.cache.memory_bytes != 0U) next_turns_.add(std::move(order));
      }),
      reported_(models.size()),
      past_totals_(models.size()) {
  for (const ModelOptions& model : models) models_.push_back({model});
  for (const char* kind : kKindNames) health_.restarts[kind] = 0;
  std::future<std::optional<Failure>> started = started_.get_future();
  thread_ = std::thread([this] { retry_while_out_of_memory([this] { run(); }); });
  if (const std::optional<Failure> failure = started.get()) {
    stop();
    failure->raise();
  }
}

void Supervisor::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  wake();
  if (thread_.joinable()) thread_.join();
}

std::shared_ptr<const Roster> Supervisor::roster() const {
  const std::lock_guard lock(mutex_);
  return roster_;
}

EngineStatus Supervisor::status(uint32_t model) const {
  const std::lock_guard lock(mutex_);
  EngineStatus status = statuses_[model];
  if (!fault_.empty()) status.fault = fault_;
  return status;
}

WorkerHealth Supervisor::health() const {
  const std::lock_guard lock(mutex_);
  return health_;
}

std::vector<RequestHandle> Supervisor::submit(std::vector<ReplyOrder> orders) {
  Tasks tasks;
  std::vector<RequestHandle> handles;
  handles.reserve(orders.size());
  const std::lock_guard lock(mutex_);
  for (ReplyOrder& order : orders) {
    order.request.id = ++last_id_;
    handles.emplace_back(tasks.emplace(last_id_, Task{Task::Reply{std::move(order)}}).first->second.cancelled);
  }
  inbox_.merge(tasks);
  wake();
  return handles;
}

wire::Packet Supervisor::run_job(Subject subject, wire::Packet body, const IsCancelled& is_cancelled) {
  throw_if_cancelled(is_cancelled);
  Task task{Task::Job{subject, std::make_shared<const wire::Packet>(std::move(body))}};
  const RequestHandle handle(task.cancelled);
  std::future<Answer> pending = std::get<Task::Job>(task.work).answer.get_future();
  {
    const std::lock_guard lock(mutex_);
    inbox_.emplace(++last_id_, std::move(task));
  }
  wake();
  while (pending.wait_for(kTick) != std::future_status::ready) {
    if (is_cancelled && is_cancelled()) handle.cancel();
  }
  Answer answer = pending.get();
  if (const auto* failure = std::get_if<Failure>(&answer)) {
    throw_if_cancelled(is_cancelled);
    failure->raise();
  }
  return std::get<wire::Packet>(std::move(answer));
}

Replaced Supervisor::replace(Replacement replacement, bool is_rollback, const std::function<bool()>& is_superseded) {
  const auto swap = std::make_shared<Swap>();
  swap->body = std::make_shared<const wire::Packet>(wire::encode(replacement));
  swap->replacement = std::move(replacement);
  swap->is_rollback = is_rollback;
  auto pending = swap->outcome.get_future();
  std::unique_lock lock(mutex_);
  swap_inbox_ = swap;
  lock.unlock();
  wake();
  while (pending.wait_for(5 * kTick) != std::future_status::ready) swap->is_superseded = is_superseded();
  std::variant<Replaced, Failure> outcome = pending.get();
  if (const auto* failure = std::get_if<Failure>(&outcome)) {
    lock.lock();
    health_changed_.wait(lock,
                         [this] { return health_.is_up || !fault_.empty(); });  // so that the old build does serve
    failure->raise();
  }
  return std::get<Replaced>(std::move(outcome));
}

void Supervisor::run() {
  while (fault_.empty() && !is_stopping()) {
    const std::optional<WorkerEnd> end = run_worker();
    if (!end) break;
    if (!roster_) return started_.set_value(Failure{Failure::Kind::kInput, describe(*end)});
    for (const double until = steady_seconds() + recover(*end); steady_seconds() < until && wait(-1);) {
      ledger_.dispatch(nullptr);
      publish();
    }
  }
  do {
    ledger_.end_all(fault_.empty() ? FinishReason::kCancelled : FinishReason::kFailed, fault_);
    if (swap_) end_swap(Failure{Failure::Kind::kOther, fault_});
  } while (wait(-1));
  ledger_.end_all(FinishReason::kCancelled, "the server is stopping");
}

std::optional<WorkerEnd> Supervisor::run_worker() {
  std::optional<WorkerProcess> worker;
  std::optional<WorkerEnd> end;
  try {
    worker.emplace();
    worker->send(Subject::kLoad, kLoadMessage,
                 wire::encode(LoadOrder{roster_ ? catalog_.builds() : found_builds_, models_, futile_workers_ > 0}));
    {
      const std::lock_guard lock(mutex_);
      health_.id = worker->id();
    }
    end = attend(*worker);
  } catch (const std::exception& error) {
    end = worker ? WorkerEnd{Kind::kCrash, fmt::format("could not be followed ({})", error.what())}
                 : WorkerEnd{Kind::kStart, fmt::format("no worker process can be started: {}", error.what())};
  }
  const std::lock_guard lock(mutex_);
  failed_starts_ = health_.is_up ? 0 : failed_starts_ + 1;
  health_.id = 0;
  health_.is_up = false;
  return end;
}

std::optional<WorkerEnd> Supervisor::attend(WorkerProcess& worker) {
  Watchdog watchdog(worker, options_);
  Channel& channel = worker.channel();
  has_hung_thread_ = false;
  for (std::optional<std::chrono::steady_clock::time_point> stop_by;;) {
    if (!wait(channel.descriptor()) && !stop_by) {
      if (!health_.is_up || has_hung_thread_) return std::nullopt;
      worker.send(Subject::kStop, 0, wire::Packet{});
      stop_by = std::chrono::steady_clock::now() + kExitPatience;
    }
    if (stop_by && std::chrono::steady_clock::now() > *stop_by) return std::nullopt;
    std::optional<Message> message;
    retry_while_out_of_memory([&] { message = channel.receive(); });
    std::optional<WorkerEnd> end;
    if (message) {
      watchdog.hear_from_worker();
      end = take(std::move(*message));
    } else if (channel.is_closed() || worker.has_exited()) {
      end = worker.reap(kExitPatience);
    }
    if (!end) end = watch(watchdog);
    if (end && stop_by && end->what != "exited with status 0") log_warning("{}", describe(*end));
    if (end) return stop_by ? std::nullopt : end;
    if (!stop_by) retry_while_out_of_memory([&] { send_due(worker); });
  }
}

std::optional<WorkerEnd> Supervisor::watch(Watchdog& watchdog) {
  Watchdog::Situation situation{!health_.is_up, std::nullopt, swap_ && swap_->is_superseded};
  const KeptBuild tried = tried_build();
  if (tried) {
    const KeptBuild serving = catalog_.find(tried->info.name);
    situation.trial_build = build_key(tried->info.build_id);
    situation.is_also_serving = swap_->is_rollback || (serving && serving->info.build_id == tried->info.build_id);
  }
  if (const std::optional<Watchdog::Hang> hang = watchdog.look(situation)) {
    if (!hang->is_abandoned) return hang->end;
    if (!situation.is_superseded) catalog_.set_aside(tried->info);  // cut short, it may only have been slow
    end_swap(trial_failure(tried, hang->end));
    has_hung_thread_ = true;
  }
  if (!has_hung_thread_ || swap_ || !ledger_.empty()) return std::nullopt;
  return WorkerEnd{Kind::kHang, "had a new build's hung call in it, and was idle"};
}

bool Supervisor::wait(int descriptor) {
  std::array<pollfd, 2> watched{{{wake_.get(), POLLIN, 0}, {descriptor, POLLIN, 0}}};
  poll(watched.data(), watched.size(), static_cast<int>(kTick.count()));
  if (eventfd_t count = 0; watched[0].revents != 0) eventfd_read(wake_.get(), &count);
  const std::lock_guard lock(mutex_);
  ledger_.add(inbox_);
  if (swap_inbox_) swap_ = std::move(swap_inbox_);
  if (turns_.empty()) turns_.swap(turns_inbox_);
  return !is_stopping_;
}

bool Supervisor::is_stopping() const {
  const std::lock_guard lock(mutex_);
  return is_stopping_;
}

void Supervisor::wake() const { eventfd_write(wake_.get(), 1); }

void Supervisor::send_due(WorkerProcess& worker) {
  ledger_.dispatch(health_.is_up ? &worker : nullptr);
  publish();
  if (!health_.is_up) return;
  for (wire::Packet& turn : std::exchange(turns_, {})) worker.send(Subject::kNextTurn, 0, std::move(turn));
  if (!swap_ || swap_->message != 0) return;
  const std::lock_guard lock(mutex_);
  worker.send(Subject::kReplace, ++last_id_, swap_->body);
  swap_->message = last_id_;
}

std::optional<WorkerEnd> Supervisor::take(Message message) {
  if (message.subject == Subject::kProgress) {
    Progress progress;
    retry_while_out_of_memory([&] { progress = wire::decode<Progress>(message.body.value()); });
    if (progress.models.size() == reported_.size()) reported_.swap(progress.models);
    const bool has_finishes = !progress.finishes.empty();
    ledger_.take(std::move(progress), [&] {
      if (has_finishes) retry_while_out_of_memory([this] { publish(); });
    });
    return std::nullopt;
  }
  Answer answer = out_of_memory_failure();
  if (message.body && message.subject == Subject::kFailure) answer = wire::decode<Failure>(*message.body);
  if (message.body && message.subject == Subject::kAnswer) answer = std::move(*message.body);
  if (message.id == kLoadMessage) return take_load(answer);
  swap_&& message.id == swap_->message ? take_swap(answer) : ledger_.take(message.id, std::move(answer));
  return std::nullopt;
}

std::optional<WorkerEnd> Supervisor::take_load(const Answer& answer) {
  if (const auto* failure = std::get_if<Failure>(&answer)) return WorkerEnd{Kind::kStart, failure->message};
  auto loaded = wire::decode<LoadAnswer>(std::get<wire::Packet>(answer));
  const bool is_first = !roster_;
  if (is_first) {
    std::erase_if(found_builds_, [&](const KeptBuild& build) {
      return std::ranges::count(loaded.roster.plugins, build->info.path, &PluginInfo::path) == 0;
    });
    catalog_.start(std::exchange(found_builds_, {}));
    models_ = std::move(loaded.models);
    keep_fits(loaded.roster, false, models_);
  } else if (loaded.roster.plugins.size() != catalog_.builds().size()) {
    return WorkerEnd{Kind::kStart, "a plugin could not be loaded again"};
  } else if (std::string why = difference(*roster_, loaded.roster); !why.empty()) {
    return WorkerEnd{Kind::kStart, std::move(why)};
  } else {
    log_info("a new worker serves");
  }
  const std::lock_guard lock(mutex_);
  roster_ = std::make_shared<const Roster>(std::move(loaded.roster));
  health_.is_up = true;
  up_since_ = steady_seconds();
  health_changed_.notify_all();
  if (is_first) started_.set_value(std::nullopt);
  return std::nullopt;
}

void Supervisor::take_swap(const Answer& answer) {
  if (const auto* failure = std::get_if<Failure>(&answer)) return end_swap(*failure);
  auto done = wire::decode<ReplaceAnswer>(std::get<wire::Packet>(answer));
  for (const ModelSwap& swap : done.replaced.swaps) ledger_.pin(swap.outcome.kept, catalog_.find(swap.old_plugin));
  const Replacement& replacement = swap_->replacement;
  swap_->is_rollback ? catalog_.roll_back({replacement.name, replacement.build})
                     : catalog_.take(replacement, ledger_.served());
  {
    const std::lock_guard lock(mutex_);
    roster_ = std::make_shared<const Roster>(std::move(done.roster));
  }
  end_swap(std::move(done.replaced));
}

KeptBuild Supervisor::tried_build() const { return swap_ && swap_->message != 0 ? swap_->replacement.build : nullptr; }

void Supervisor::end_swap(std::variant<Replaced, Failure> outcome) {
  std::exchange(swap_, nullptr)->outcome.set_value(std::move(outcome));
}

// A request that is on its way to the worker counts as queued.
void Supervisor::publish() {
  for (uint32_t model = 0; model < reported_.size(); ++model) {
    EngineStatus status = reported_[model];
    add_totals(status, past_totals_[model]);
    const uint32_t open = ledger_.replies_of(model);
    status.active = std::min(status.active, open);
    status.queued = open - status.active;
    next_turns_.set_idle(model, open == 0);
    const std::lock_guard lock(mutex_);
    statuses_[model] = std::move(status);
  }
}

double Supervisor::recover(const WorkerEnd& end) {
  const bool was_of_use =
      failed_starts_ == 0 && (ledger_.has_advanced() || steady_seconds() - up_since_ > kSettledSeconds);
  futile_workers_ = was_of_use ? 0 : futile_workers_ + 1;
  keep_fits(*roster_, failed_starts_ > 0, models_);
  std::string cause = describe(end);
  const KeptBuild blamed = blame_build(end);
  if (blamed) {
    cause += fmt::format("; build {} of {} is set aside", short_id(blamed->info.build_id), blamed->info.name);
    futile_workers_ = failed_starts_ = 0;
  }
  if (swap_ && swap_->message != 0) {
    end_swap(blamed && blamed == swap_->replacement.build
                 ? trial_failure(blamed, end)
                 : Failure{Failure::Kind::kOther, fmt::format("meanwhile {}; reload again", cause)});
  }
  log_line(LogLevel::kWarning, cause);
  for (size_t model = 0; model < reported_.size(); ++model) {
    add_totals(past_totals_[model], std::exchange(reported_[model], {}));
  }
  {
    const std::lock_guard lock(mutex_);
    const char* kind = kKindNames.at(static_cast<size_t>(end.kind));
    ++health_.restarts[kind];
    health_.last_restarts.push_back({std::time(nullptr), kind, cause});
    if (health_.last_restarts.size() > kShownRestarts) health_.last_restarts.pop_front();
    if (failed_starts_ >= kMostFailedStarts)
      fault_ = fmt::format("{} new workers have failed: {}", failed_starts_, cause);
    health_changed_.notify_all();
  }
  ledger_.lose_worker(blamed ? 0 : is_from_outside(end) ? 1 : Ledger::kFaultWeight, cause, *roster_);
  publish();
  if (futile_workers_ < 2 || !fault_.empty()) return 0;
  return std::min(kMostBackOff, kFirstBackOff * std::pow(2, futile_workers_ - 2));
}

KeptBuild Supervisor::blame_build(const WorkerEnd& end) {
  // A start that fails may only have come too soon for the device.
  if (is_from_outside(end) || (end.kind == Kind::kStart && failed_starts_ < kMostFailedStarts / 2)) return nullptr;
  if (end.kind == Kind::kHang && has_hung_thread_) return nullptr;  // that thread's kernel may hold up any call
  std::vector<KeptBuild> builds = catalog_.unproven(ledger_.served());
  const KeptBuild tried = tried_build();
  if (tried) builds.insert(builds.begin(), tried);
  auto blamed = std::ranges::find_if(builds, [&](const KeptBuild& build) { return call_into(build, end) != nullptr; });
  if (may_be_anyones(end) && (tried || blamed == builds.end())) blamed = builds.begin();
  if (blamed == builds.end()) {
    return ledger_.unpin([&](const KeptBuild& build) {
      return build != catalog_.find(build->info.name) && call_into(build, end) != nullptr;
    });
  }
  *blamed == tried ? catalog_.set_aside(tried->info) : catalog_.fall_back((*blamed)->info.name);
  return *blamed;
}

std::string Supervisor::describe(const WorkerEnd& end) const {
  if (end.kind == Kind::kStart) return end.what;
  std::vector<KeptBuild> builds = roster_ ? catalog_.builds() : found_builds_;
  if (const KeptBuild tried = tried_build()) builds.insert(builds.begin(), tried);
  for (const KeptBuild& build : builds) {
    if (const WorkerEnd::Call* call = call_into(build, end)) {
      return fmt::format("the worker {} in {} of plugin {}", end.what, call->name, build->info.name);
    }
  }
  return "the worker " + end.what;
}

}  // namespace tf::core
