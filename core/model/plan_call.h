#pragma once

#include <fmt/core.h>

#include "core/kernels/records.h"
#include "core/lanes/generator.h"
#include "core/model/plan.h"
#include "core/model/report_collector.h"
#include "core/util/abi_error.h"

namespace tf::core {

// Runs a capability's `plan` as call(checkpoint, target, report, error), and returns the report. Throws PluginError.
template <typename Call>
PlanReport call_plan(const Plugin& plugin, const Checkpoint& checkpoint, const Target& target, const Call& call) {
  if (const auto why = missing_image(plugin, target.compute_capability)) throw PluginError(TF_UNSUPPORTED, *why);
  const tf_target abi_target = target.abi();
  ReportCollector collector;
  AbiError error;
  const tf_status status = call(&checkpoint.abi(), &abi_target, &collector.abi(), error.get());
  if (status != TF_OK) throw PluginError(status, error.text());
  return collector.result(checkpoint);
}

// Calls ask(), which plans for `target`. If the plugin refuses a GPU that was not asked for, it is asked again for the
// CPU.
template <typename Ask>
void ask_or_fall_to_cpu(const Plugin& plugin, Target& target, const ModelOptions& options, const Ask& ask) {
  try {
    ask();
  } catch (const PluginError& error) {
    if (error.status() != TF_UNSUPPORTED || !target.is_cuda() || options.target != "auto") throw;
    target = cpu_target(options.threads, fmt::format("plugin {} cannot use {}: {}", plugin.info().name,
                                                     target.description, error.what()));
    ask();
  }
}

}  // namespace tf::core
