#pragma once

#include <memory>

#include "core/model/plan.h"

namespace tf::core {

// Fills in `needs` and `report` for the plan's plugin, checkpoint and target. Throws PluginError or InputError.
void ask_plugin(ModelPlan& plan);

// The plan for another build to go on with a model that serves: the same target, context and lanes, and as much of
// the same KV pool as fits. Throws as ask_plugin does.
ModelPlan plan_successor(const ModelPlan& old, std::shared_ptr<const Plugin> plugin);

}  // namespace tf::core
