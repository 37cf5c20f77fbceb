#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "abi/generate.h"
#include "abi/vision.h"
#include "core/models/plan/plugin_plan.h"

namespace tf::core {

struct DrafterPlan {
  std::string kind;  // "MTP"
  std::string name;
  std::shared_ptr<const Checkpoint> checkpoint;  // null for the one inside the model's
  uint32_t max_depth = 0;
  bool required = false;
  // To fall back on.
  PlanReport plain_report;
  tf_generate_plan plain_needs{};
};

struct TowerPlan : PluginPlan {
  tf_vision_plan needs{};

  bool has(uint32_t feature) const { return (needs.features & feature) != 0; }
  uint64_t device_bytes() const { return needs.weight_bytes + needs.workspace_bytes; }
};

// The plan for a language model.
struct ModelPlan : PluginPlan {
  uint64_t file_count = 0;
  uint64_t tensor_count = 0;
  uint64_t tensor_bytes = 0;
  tf_generate_plan needs{};  // the plugin's limits and its memory formula
  MemoryFit fit = {};
  std::optional<DrafterPlan> drafter = {};  // with one, `report`, `needs` and `fit` cover it too
  std::optional<TowerPlan> tower = {};      // `fit` is for the memory that it leaves. Loading takes its plugin
  std::string no_vision_reason = {};        // without one

  // What the tower takes of the model's budget.
  uint64_t tower_bytes() const { return tower && tower->target.name == target.name ? tower->device_bytes() : 0; }

  // The model's, and the drafter's if it has its own.
  std::vector<std::shared_ptr<const Checkpoint>> checkpoints() const;
  // Changes whenever the model's or the drafter's files do.
  std::string weights_id() const;
};

// Throws InputError if a limit is 0. Takes passes out of the features if the plugin's table has no submit_pass.
void vet_needs(tf_generate_plan& needs, const Plugin& plugin);

// Opens the checkpoint, chooses plugins, target and drafter, and fits memory, from headers alone: no GPU context
// opens. A "cuda" plan needs no card if memory_bytes is given. Throws InputError naming what is wrong.
ModelPlan plan_model(const PluginRegistry& registry, const ModelOptions& options);

// Fills in `needs` and `report` for the plan's plugin, checkpoint and target. Throws PluginError or InputError.
void ask_plugin(ModelPlan& plan);

// The plan for a new build that takes over a running model: the same target, context and lanes, and as much of
// the same KV pool as fits. Throws as ask_plugin does.
ModelPlan plan_successor(const ModelPlan& old, std::shared_ptr<const Plugin> plugin);

}  // namespace tf::core
