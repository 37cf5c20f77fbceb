#pragma once

#include <memory>
#include <string>

#include "abi/latent.h"
#include "core/model/plan.h"

namespace tf::core {

struct LatentPlan {
  std::string name;
  std::shared_ptr<const Checkpoint> checkpoint;
  std::shared_ptr<const Plugin> plugin;
  Target target;
  tf_latent_config config{};
  PlanReport report = {};
  tf_latent_plan needs{};

  uint64_t device_bytes() const { return needs.weight_bytes + needs.workspace_bytes; }
  // The plugin's name if it gives none.
  std::string family() const;
  // The one that is used: "fp32".
  const char* precision() const;
  // For throwing, when the plugin turns the checkpoint down.
  InputError refusal(const std::string& reason) const;
};

const char* precision_name(uint32_t precision);

// Fills in `report` and `needs`. Throws PluginError, or InputError for a plugin that breaks the ABI's rules.
void ask_plugin(LatentPlan& plan);

// Opens the checkpoint and chooses plugin and target, from headers alone. Throws InputError naming what is wrong.
LatentPlan plan_latent(const PluginRegistry& registry, const ModelOptions& options);

}  // namespace tf::core
