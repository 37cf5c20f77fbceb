#pragma once

#include <memory>
#include <string>

#include "abi/latent.h"
#include "core/models/plan/plugin_plan.h"

namespace tf::core {

struct LatentPlan : PluginPlan {
  tf_latent_config config{};
  tf_latent_plan needs{};

  uint64_t device_bytes() const { return needs.weight_bytes + needs.workspace_bytes; }
  // The one that is used: "fp32".
  const char* precision() const;
};

const char* precision_name(uint32_t precision);

// Fills in `report` and `needs`. Throws PluginError, or InputError for a plugin that breaks the ABI's rules.
void ask_plugin(LatentPlan& plan);

// Opens the checkpoint and chooses plugin and target, from headers alone. Throws InputError naming what is wrong.
LatentPlan plan_latent(const PluginRegistry& registry, const ModelOptions& options);

}  // namespace tf::core
