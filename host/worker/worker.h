#pragma once

#include <functional>
#include <vector>

#include "core/models/options.h"
#include "core/plugins/registry.h"

namespace tf::host {

// Puts paths in place of hub ids, which takes the plugins.
using ResolveModels = std::function<void(const core::PluginRegistry&, std::vector<core::ModelOptions>&)>;

// The worker process: does what its server asks, until it is told to stop. It exits at once if the server goes.
void run_worker(const ResolveModels& resolve);

}  // namespace tf::host
