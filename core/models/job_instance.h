#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>

#include "core/checkpoint/checkpoint.h"
#include "core/device/lease.h"
#include "core/media/cancel.h"
#include "core/models/callee.h"
#include "core/models/weights_changed.h"
#include "core/plugins/calls.h"
#include "core/util/abi_error.h"

namespace tf::core {

// A plugin's instance of a capability that runs one job at a time: a vision tower or a VAE.
template <typename Plan, typename Table>
class JobInstance {
 public:
  JobInstance(const JobInstance&) = delete;
  JobInstance& operator=(const JobInstance&) = delete;

  const Plan& plan() const { return plan_; }
  const DeviceLease& lease() const { return lease_; }

 protected:
  // `budget_bytes` is for Device::open. A plan's `config`, if it has one, is passed to `create`.
  JobInstance(Plan plan, const char* capability, std::optional<uint64_t> budget_bytes)
      : plan_(std::move(plan)),
        table_(*static_cast<const Table*>(plan_.plugin->capability(capability))),
        lease_(Device::open(plan_.target, budget_bytes), plan_.target, plan_.checkpoint->id()) {
    if constexpr (requires { plan_.config; }) {
      call("create", table_.create, &plan_.checkpoint->abi(), &lease_.abi(), &plan_.config, &instance_);
    } else {
      call("create", table_.create, &plan_.checkpoint->abi(), &lease_.abi(), &instance_);
    }
    try {
      finish_loading(*plan_.checkpoint);
    } catch (...) {
      destroy();
      throw;
    }
  }

  ~JobInstance() { destroy(); }

  // Throws InputError if the plugin refuses the arguments, and PluginError if it fails.
  template <typename Function, typename... Args>
  void call(std::string_view name, Function function, Args... args) const {
    const WatchedCall watch(callee_, name);
    AbiError error;
    const tf_status status = function(args..., error.get());
    if (status == TF_DEVICE_FAULT) end_worker(error.text(), true);
    if (status == TF_BAD_ARGUMENT) throw InputError(error.text());
    if (status != TF_OK) throw PluginError(status, error.text());
  }

  // Calls `begin`, then `step` until the job is done. Each step locks the device anew, so other models run in between.
  // Returns the steps and their time, without the waiting.
  template <typename Job, typename Output>
  CallTotals run(const Job& job, const Output& output, const IsCancelled& is_cancelled) {
    throw_if_cancelled(is_cancelled);
    call("begin", table_.begin, instance_, &job, &output);
    CallTotals steps;
    for (uint32_t done = 0; done == 0; ++steps.calls) {
      throw_if_cancelled(is_cancelled);
      const std::lock_guard turn(lease_.turns());
      const double started_at = steady_seconds();
      call("step", table_.step, instance_, &done);
      steps.seconds += steady_seconds() - started_at;
      if (plan_.reads_in_place()) require_unchanged(*plan_.checkpoint);
    }
    return steps;
  }

  const Plan plan_;
  const Callee callee_ = callee_of(plan_, Callee::Pace::kProcessorJob);
  const Table& table_;
  DeviceLease lease_;
  tf_instance* instance_ = nullptr;

 private:
  // Destroying a cuBLAS handle may synchronise the device, which would break a graph that another model is recording.
  void destroy() {
    const FairMutex::Lapsing lapsing;  // it may be a new build's, whose call can be abandoned
    const std::lock_guard turn(lease_.turns());
    const WatchedCall watch(callee_, "destroy");
    table_.destroy(instance_);
  }
};

}  // namespace tf::core
