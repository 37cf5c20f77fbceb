// What the capabilities that run one job at a time have in common.
#pragma once

#include <cstdint>
#include <mutex>

#include "core/device/turns.h"
#include "core/lanes/generator.h"
#include "core/media/cancel.h"
#include "core/util/abi_error.h"

namespace tf::core {

// Throws InputError if the plugin refuses the arguments, and PluginError if it fails.
template <typename Function, typename... Args>
void call_plugin(Function function, Args... args) {
  AbiError error;
  const tf_status status = function(args..., error.get());
  if (status == TF_BAD_ARGUMENT) throw InputError(error.text());
  if (status != TF_OK) throw PluginError(status, error.text());
}

// The table's `begin`, then its `step` until the job is done, each in a turn of its own. Returns the steps and
// their time, without that of waiting.
template <typename Table, typename Job, typename Output>
CallTotals run_in_turns(const Table& table, tf_instance* instance, const Job& job, const Output& output, Turns& turns,
                        const IsCancelled& is_cancelled) {
  throw_if_cancelled(is_cancelled);
  call_plugin(table.begin, instance, &job, &output);
  CallTotals steps;
  for (uint32_t done = 0; done == 0; ++steps.calls) {
    throw_if_cancelled(is_cancelled);
    const std::lock_guard turn(turns);
    const double started_at = steady_seconds();
    call_plugin(table.step, instance, &done);
    steps.seconds += steady_seconds() - started_at;
  }
  return steps;
}

// Destroying a cuBLAS handle may synchronise the device, which would break a graph that another's step is recording.
template <typename Table>
void destroy_in_turn(const Table& table, tf_instance* instance, Turns& turns) {
  const std::lock_guard turn(turns);
  table.destroy(instance);
}

}  // namespace tf::core
