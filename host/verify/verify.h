#pragma once

#include <cstdio>

#include "core/models/plan/model_plan.h"
#include "core/plugins/registry.h"

namespace tf::host {

// Checks a model on this machine, writing a report as it goes. False if it found a fault; poor answers are none.
// Throws InputError if the model cannot even be planned.
bool verify(const core::PluginRegistry& registry, core::ModelOptions options, std::FILE* out);

}  // namespace tf::host
