#pragma once

#include <variant>

#include "core/models/plan/latent_plan.h"
#include "core/models/plan/model_plan.h"

namespace tf::host {

using AnyPlan = std::variant<core::ModelPlan, core::LatentPlan, core::TowerPlan>;

// Plans a model of whichever kind it is. Throws InputError for all that would stop it from being served, short of
// reading its weights: a language model's tokenizer and defaults too.
AnyPlan plan_any(const core::PluginRegistry& registry, const core::ModelOptions& model);

}  // namespace tf::host
