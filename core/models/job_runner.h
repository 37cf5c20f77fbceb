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
#include "core/util/task_thread.h"

namespace tf::core {

// Runs jobs, in the order of asking, on a plugin's instance that keeps nothing from one to the next, and replaces its
// build meanwhile. Each build has a thread of its own. Any thread may call the methods.
//
// An Instance is made of a Plan and a memory budget, and throws PluginError if it cannot be. It has `lease()`, and
// `warm_up()`, which runs a small job.
template <typename Instance, typename Plan>
class JobRunner {
 public:
  // Returns when the weights are loaded.
  JobRunner(const Plan& plan, std::optional<uint64_t> budget_bytes) : plan_(plan) {
    open(std::make_unique<Worker>(plan, budget_bytes));
  }

  // Never waits.
  Plan plan() const {
    const std::lock_guard lock(mutex_);
    return plan_;
  }

  // Empty unless the device or the weights are lost, or no build could be loaded. Every job then fails, without
  // reaching the plugin.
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
    const std::shared_ptr<Worker> worker = borrow();
    return worker->thread.call([&] {
      if (const std::string lost = fault(); !lost.empty()) throw PluginError(TF_DEVICE_FAULT, lost);
      try {
        return job(*worker->instance);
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
    std::unique_ptr<Worker> next;
    try {
      next = warmed(plan);
    } catch (const PluginError& error) {
      if (error.status() != TF_OUT_OF_MEMORY || !worker_) throw;
    }
    const double paused_at = steady_seconds();
    outcome.unloaded_first = !next;
    if (!next) next = load_in_place_of_old(plan);
    outcome.reused_bytes = next->instance->lease().reused_bytes();
    std::future<void> old_is_unused = std::move(unused_);
    const std::unique_ptr<Worker> old = open(std::move(next));
    outcome.pause_seconds = steady_seconds() - paused_at;
    if (old) old_is_unused.wait();
    const std::lock_guard lock(mutex_);
    plan_ = plan;
    return outcome;
  }

 private:
  struct Worker {
    Worker(const Plan& plan, std::optional<uint64_t> budget_bytes) {
      thread.call([&] { instance = std::make_unique<Instance>(plan, budget_bytes); });
    }
    ~Worker() {
      thread.call([this] { instance.reset(); });
    }

    TaskThread thread;
    std::unique_ptr<Instance> instance;
  };

  static std::unique_ptr<Worker> warmed(const Plan& plan) {
    auto worker = std::make_unique<Worker>(plan, std::nullopt);
    worker->thread.call([&] { worker->instance->warm_up(); });
    return worker;
  }

  std::shared_ptr<Worker> borrow() const {
    std::unique_lock lock(mutex_);
    opened_.wait(lock, [this] { return loan_ || !fault_.empty(); });
    return fault_.empty() ? loan_ : throw PluginError(TF_DEVICE_FAULT, fault_);
  }

  // Returns the one that served until now.
  std::unique_ptr<Worker> open(std::unique_ptr<Worker> worker) {
    const auto unused = std::make_shared<std::promise<void>>();
    unused_ = unused->get_future();
    lend({worker.get(), [unused](Worker*) { unused->set_value(); }}, {});
    return std::exchange(worker_, std::move(worker));
  }

  void lend(std::shared_ptr<Worker> loan, const std::string& fault) {
    const std::lock_guard lock(mutex_);
    loan_ = std::move(loan);
    fault_ = fault;
    opened_.notify_all();
  }

  std::unique_ptr<Worker> load_in_place_of_old(const Plan& plan) {
    lend(nullptr, {});
    unused_.wait();
    SharedBuffers weights = worker_->instance->lease().share_weights();
    worker_.reset();
    try {
      return load_with_or_without(weights, [&] { return warmed(plan); });
    } catch (const std::exception&) {
      reload_old();
      throw;
    }
  }

  void reload_old() {
    try {
      open(std::make_unique<Worker>(plan(), std::nullopt));
    } catch (const std::exception& error) {
      lend(nullptr, std::string("the old build could not be loaded again: ") + error.what());
    }
  }

  // The swapping thread's own.
  std::unique_ptr<Worker> worker_;
  std::future<void> unused_;  // ready once `loan_` and all its copies are gone

  mutable std::mutex mutex_;
  mutable std::condition_variable opened_;
  Plan plan_;
  std::shared_ptr<Worker> loan_;  // of `worker_`; null while no build is loaded
  mutable std::string fault_;
};

}  // namespace tf::core
