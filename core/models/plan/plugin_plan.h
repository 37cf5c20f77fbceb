// The steps of planning that are the same for every capability.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "abi/plan.h"
#include "core/device/target.h"
#include "core/models/options.h"
#include "core/plugins/calls.h"
#include "core/plugins/registry.h"
#include "core/util/error.h"

namespace tf::core {

class Checkpoint;

struct FormatUse {
  std::string format;  // "NVFP4"
  uint64_t tensors = 0;
  uint64_t bytes = 0;
};

struct KernelChoice {
  std::string role;
  std::string kernel;
};

// What the plugin says of a checkpoint.
struct PlanReport {
  std::vector<FormatUse> formats;  // most bytes first
  std::vector<KernelChoice> kernels;
  std::map<std::string, std::string> properties;  // see TF_PROPERTY_* in abi/generate.h
  std::vector<std::string> unclaimed_tensors;
  std::vector<std::string> uncomputed_tensors;  // those of them that are part of the checkpoint's layers

  // Empty when absent.
  std::string property(const std::string& key) const {
    const auto found = properties.find(key);
    return found == properties.end() ? std::string() : found->second;
  }
};

// Which plugin is to run a checkpoint, and where. The base of the plans for a language model, a tower and a VAE.
struct PluginPlan {
  std::shared_ptr<const Checkpoint> checkpoint;
  std::shared_ptr<const Plugin> plugin;
  Target target;
  std::string name = {};
  std::string family = {};  // the plugin's name if it reports none
  PlanReport report = {};

  // Whether an instance may go on reading the checkpoint after it is loaded.
  bool reads_in_place() const { return report.property(TF_PROPERTY_WEIGHTS_COPIED) != "true"; }
  // For throwing, when the plugin turns the checkpoint down.
  InputError refusal(const std::string& reason) const;
  // The plugin's table for a capability. Throws InputError unless it has all these functions.
  template <typename Table, typename... Function>
  const Table& table(const char* id, Function Table::*... required) const {
    const auto* found = static_cast<const Table*>(plugin->capability(id));
    if (has_functions(found, required...)) return *found;
    throw InputError(fmt::format("plugin {} has an incomplete {} table", plugin->info().name, id));
  }
};

// Opens the checkpoint, and chooses its plugin and target. Throws InputError.
PluginPlan start_plan(const PluginRegistry& registry, const ModelOptions& options, const char* capability);

// A capability's `plan` function, with its other arguments bound.
using PlanCall = std::function<tf_status(const tf_checkpoint*, const tf_target*, const tf_plan_report*, tf_error*)>;
// Both throw PluginError. `fill_report` keeps the result in the plan, and refuses a checkpoint with layers that would
// not be computed.
PlanReport call_plan(const PluginPlan& plan, const PlanCall& call, const Checkpoint* drafter = nullptr);
void fill_report(PluginPlan& plan, const PlanCall& call);

// Calls ask_plugin. If the plugin refuses a GPU that the user did not insist on, moves the plan to the CPU and asks
// again.
template <typename Plan>
void ask_or_fall_to_cpu(Plan& plan, const ModelOptions& options) {
  try {
    ask_plugin(plan);
  } catch (const PluginError& error) {
    if (error.status() != TF_UNSUPPORTED || !plan.target.is_cuda() || options.target != "auto") throw;
    plan.target = cpu_target(options.threads, fmt::format("plugin {} cannot use {}: {}", plan.plugin->info().name,
                                                          plan.target.description, error.what()));
    ask_plugin(plan);
  }
}

// Returns what `work` does, and turns its PluginError into the plan's refusal.
template <typename Work>
auto or_refuse(const PluginPlan& plan, const Work& work) {
  try {
    return work();
  } catch (const PluginError& error) {
    throw plan.refusal(error.what());
  }
}

// --memory-gib, or else what the target is expected to have free.
uint64_t memory_budget(const PluginPlan& plan, const ModelOptions& options);

void warn_of_unclaimed(const PluginPlan& plan);
void log_target(const PluginPlan& plan);

}  // namespace tf::core
