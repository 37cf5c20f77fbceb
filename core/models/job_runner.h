#pragma once

#include <condition_variable>
#include <cstdint>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "core/models/swappable.h"
#include "core/models/weights_changed.h"
#include "core/plugins/calls.h"
#include "core/util/call_board.h"
#include "core/util/task_thread.h"

namespace tf::core {

// Runs jobs, in the order of asking, on a plugin's instance that keeps nothing from one to the next, and replaces its
// build meanwhile. Each build has a thread of its own. Any thread may call the methods.
//
// An Instance is made of a Plan and a memory budget, and throws PluginError if it cannot be. It has `lease()`, and
// `probe()`, which runs a small job and returns its result's bytes.
template <typename Instance, typename Plan>
class JobRunner {
 public:
  // Returns when the weights are loaded.
  JobRunner(const Plan& plan, std::optional<uint64_t> budget_bytes) : plan_(plan) {
    open(std::make_unique<Seat>(plan, budget_bytes));
  }

  // Never waits.
  Plan plan() const {
    const std::lock_guard lock(mutex_);
    return plan_;
  }

  // Empty unless the device or the weights are lost. Every job then fails, without reaching the plugin.
  std::string fault() const {
    const std::lock_guard lock(mutex_);
    return fault_;
  }

  // Calls `use` with the instance, on this thread and beside any job.
  template <typename Use>
  auto look(const Use& use) const {
    return use(std::as_const(*borrow()->instance));
  }

  // Calls `job` with the instance, on its thread, and waits.
  template <typename Job>
  auto run(const Job& job) const {
    const std::shared_ptr<Seat> seat = borrow();
    return seat->thread.call([&] {
      if (const std::string lost = fault(); !lost.empty()) throw PluginError(TF_DEVICE_FAULT, lost);
      try {
        return job(*seat->instance);
      } catch (const WeightsChanged& error) {
        const std::lock_guard lock(mutex_);
        fault_ = error.what();
        throw;
      } catch (const PluginError& error) {
        const std::lock_guard lock(mutex_);
        if (error.status() == TF_DEVICE_FAULT) fault_ = std::string("device fault: ") + error.what();
        throw;
      }
    });
  }

  // As Swappable::swap_to. Jobs that were asked for already end on the old build.
  SwapOutcome replace(const Plan& plan) {
    SwapOutcome outcome;
    const std::optional<Probe> old_probe = probe_old();
    std::unique_ptr<Seat> next;
    try {
      next = warmed(plan);
    } catch (const PluginError& error) {
      if (error.status() != TF_OUT_OF_MEMORY || !seat_) throw;
    }
    set_rehearsing(false);
    const double paused_at = steady_seconds();
    outcome.unloaded_first = !next;
    if (!next) next = load_in_place_of_old(plan);
    outcome.probe = {old_probe && old_probe->bytes == next->probe.bytes, std::nullopt,
                     old_probe ? std::optional(old_probe->seconds) : std::nullopt, next->probe.seconds};
    outcome.reused_bytes = next->instance->lease().reused_bytes();
    std::future<void> old_is_unused = std::move(unused_);
    const std::unique_ptr<Seat> old = open(std::move(next));
    outcome.pause_seconds = steady_seconds() - paused_at;
    if (old) old_is_unused.wait();
    const std::lock_guard lock(mutex_);
    plan_ = plan;
    return outcome;
  }

 private:
  struct Probe {
    std::string bytes;
    double seconds = 0;
  };

  struct Seat {
    Seat(const Plan& plan, std::optional<uint64_t> budget_bytes) {
      thread.call([&] { instance = std::make_unique<Instance>(plan, budget_bytes); });
    }
    ~Seat() {
      thread.call([this] { instance.reset(); });
    }

    TaskThread thread;
    std::unique_ptr<Instance> instance;
    Probe probe;
  };

  static Probe probe(Instance& instance) {
    const FairMutex::Lapsing lapsing;
    if (instance.plan().target.is_cuda()) instance.probe();  // a GPU loads each kernel at its first launch
    const double started_at = steady_seconds();
    std::string bytes = instance.probe();
    return {std::move(bytes), steady_seconds() - started_at};
  }

  std::optional<Probe> probe_old() const {
    try {
      return run(probe);
    } catch (const PluginError&) {
      return std::nullopt;
    }
  }

  static std::unique_ptr<Seat> warmed(const Plan& plan) {
    auto seat = std::make_unique<Seat>(plan, std::nullopt);
    seat->thread.call([&] { seat->probe = probe(*seat->instance); });
    return seat;
  }

  std::shared_ptr<Seat> borrow() const {
    std::unique_lock lock(mutex_);
    opened_.wait(lock, [this] { return loan_ || !fault_.empty(); });
    return fault_.empty() ? loan_ : throw PluginError(TF_DEVICE_FAULT, fault_);
  }

  // Returns the one that served until now.
  std::unique_ptr<Seat> open(std::unique_ptr<Seat> seat) {
    const auto unused = std::make_shared<std::promise<void>>();
    unused_ = unused->get_future();
    lend({seat.get(), [unused](Seat*) { unused->set_value(); }}, {});
    return std::exchange(seat_, std::move(seat));
  }

  void lend(std::shared_ptr<Seat> loan, const std::string& fault) {
    const std::lock_guard lock(mutex_);
    loan_ = std::move(loan);
    fault_ = fault;
    opened_.notify_all();
  }

  std::unique_ptr<Seat> load_in_place_of_old(const Plan& plan) {
    lend(nullptr, {});
    unused_.wait();
    SharedBuffers weights = seat_->instance->lease().share_weights();
    seat_.reset();
    try {
      return load_with_or_without(weights, [&] { return warmed(plan); });
    } catch (const std::exception&) {
      reload_old();
      throw;
    }
  }

  void reload_old() {
    try {
      open(std::make_unique<Seat>(plan(), std::nullopt));
    } catch (const std::exception& error) {
      const std::string fault = std::string("the old build could not be loaded again: ") + error.what();
      end_worker(fault, false);
      lend(nullptr, fault);
    }
  }

  // The swapping thread's own.
  std::unique_ptr<Seat> seat_;
  std::future<void> unused_;  // ready once `loan_` and all its copies are gone

  mutable std::mutex mutex_;
  mutable std::condition_variable opened_;
  Plan plan_;
  std::shared_ptr<Seat> loan_;  // of `seat_`; null while no build is loaded
  mutable std::string fault_;
};

}  // namespace tf::core
