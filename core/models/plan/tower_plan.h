#pragma once

#include <memory>

#include "core/models/plan/model_plan.h"

namespace tf::core {

// Fills in `report` and `needs`. Throws PluginError, or InputError for a plugin that breaks the ABI's rules.
void ask_plugin(TowerPlan& plan);

// Throws InputError if the language model cannot read this tower's rows.
void check_tower(const TowerPlan& tower, const ModelPlan& model);

// Gives a language model's plan its tower, if the checkpoint has one that can be used. If not, the log says why.
void add_tower(ModelPlan& plan, const PluginRegistry& registry, const ModelOptions& options, uint64_t budget_bytes);
void drop_tower(ModelPlan& plan, const std::string& reason);

// A checkpoint that is a tower alone, and embeds pictures. Throws InputError naming what is wrong.
TowerPlan plan_embedder(const PluginRegistry& registry, const ModelOptions& options);

}  // namespace tf::core
