#pragma once

#include <cstdio>
#include <optional>

#include "core/models/latent/jobs.h"
#include "core/models/plan/model_plan.h"

namespace tf::host {

// Holds a VAE on this machine to the same network in float64, writing a report as it goes. With no job it takes a small
// picture of its own. False if it found a fault. Throws InputError if the model cannot even be planned.
bool run_latent_gate(const core::PluginRegistry& registry, core::ModelOptions options,
                     std::optional<core::EncodeJob> job, std::FILE* out);

}  // namespace tf::host
