#pragma once

#include <functional>

#include "core/models/options.h"
#include "core/plugins/registry.h"

namespace tf::host {

// Calls `use` with paths in place of hub ids, and downloads no weights: files that the cache lacks can be planned
// during the call, but not loaded. `is_here` is false if some of the model's own are among them.
void with_previews(const core::PluginRegistry& registry, core::ModelOptions model,
                   const std::function<void(const core::ModelOptions& model, bool is_here)>& use);

}  // namespace tf::host
