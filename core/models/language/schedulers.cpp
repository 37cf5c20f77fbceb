#include "core/models/language/schedulers.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/models/language/load.h"
#include "core/util/log.h"

namespace tf::core {

void add_totals(EngineStatus& to, const EngineStatus& from) {
  using E = EngineStatus;
  using C = CacheStatus;
  for (const auto count : {&E::rounds, &E::prompt_tokens, &E::generated_tokens, &E::evictions, &E::drafted,
                           &E::accepted, &E::drafter_calls}) {
    to.*count += from.*count;
  }
  for (const auto seconds : {&E::round_seconds, &E::drafter_seconds}) to.*seconds += from.*seconds;
  for (const auto count : {&C::hits, &C::cached_tokens, &C::saves, &C::evictions, &C::disk_reads, &C::disk_writes}) {
    to.cache.*count += from.cache.*count;
  }
}

void wait_until_idle(const Scheduler& scheduler, const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    if (const EngineStatus status = scheduler.status(); status.active + status.queued == 0) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

Schedulers::Schedulers(const Scheduler::Loader& load, std::vector<int32_t> eos_tokens, std::function<void()> after_step)
    : eos_tokens_(std::move(eos_tokens)), after_step_(std::move(after_step)), main_(load, eos_tokens_, after_step_) {}

void Schedulers::submit(std::vector<std::unique_ptr<Stream>> streams) {
  const std::lock_guard lock(mutex_);
  for (std::unique_ptr<Stream>& stream : streams) {
    if (is_holding_) {
      held_.push_back(std::move(stream));
    } else {
      main_.submit(std::move(stream));
    }
  }
}

EngineStatus Schedulers::status() const {
  const std::lock_guard lock(mutex_);
  EngineStatus status = main_.status();
  status.queued += static_cast<uint32_t>(held_.size());
  add_totals(status, closed_totals_);
  for (const Occupied& occupied : annexes_) {
    if (!occupied.annex) continue;
    const EngineStatus part = occupied.annex->scheduler->status();
    add_totals(status, part);
    status.active += part.active;
    status.queued += part.queued;
  }
  return status;
}

void Schedulers::hold() {
  const std::lock_guard lock(mutex_);
  is_holding_ = true;
}

void Schedulers::release() {
  const std::lock_guard lock(mutex_);
  is_holding_ = false;
  for (std::unique_ptr<Stream>& stream : std::exchange(held_, {})) main_.submit(std::move(stream));
}

// It neither drafts nor caches, which no token depends on.
std::unique_ptr<Annex> Schedulers::open_annex(const ModelPlan& plan, uint32_t streams, uint64_t tokens) const {
  auto annex = std::make_unique<Annex>(Annex{plan, nullptr});
  shrink(annex->plan, std::min(streams, plan.fit.lanes), std::min(plan.fit.pool_tokens, plan.fit.context + tokens));
  annex->scheduler =
      std::make_unique<Scheduler>([&] { return Engine{create_instance(annex->plan)}; }, eos_tokens_, after_step_);
  return annex;
}

void Schedulers::finish_in(std::unique_ptr<Annex> annex, std::vector<std::unique_ptr<Stream>> streams) {
  const std::lock_guard lock(mutex_);
  for (std::unique_ptr<Stream>& stream : streams) annex->scheduler->submit(std::move(stream));
  annexes_.remove_if([](const Occupied& occupied) { return occupied.is_unloaded; });
  Occupied& occupied = annexes_.emplace_back(Occupied{std::move(annex)});
  occupied.closer = std::jthread([this, &occupied](const std::stop_token& stop) { close_when_idle(occupied, stop); });
}

void Schedulers::close_when_idle(Occupied& occupied, const std::stop_token& stop) {
  wait_until_idle(*occupied.annex->scheduler, stop);
  std::unique_lock lock(mutex_);
  std::unique_ptr<Annex> annex = std::move(occupied.annex);
  add_totals(closed_totals_, annex->scheduler->status());
  lock.unlock();
  const PluginInfo info = annex->plan.plugin->info();
  annex.reset();
  log_info("the replies on build {} of {} have ended", short_id(info.build_id), info.name);
  lock.lock();
  occupied.is_unloaded = true;
}

}  // namespace tf::core
