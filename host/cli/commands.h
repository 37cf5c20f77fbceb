#pragma once

#include "core/loader/registry.h"
#include "host/cli/options.h"

namespace tf::host {

// Each throws with a message fit for the user.
void serve(core::PluginRegistry& registry, const Options& options);
void chat(const core::PluginRegistry& registry, const Options& options);
void print_plugins(const core::PluginRegistry& registry, const Options& options);
void print_plan(const core::PluginRegistry& registry, const Options& options);

}  // namespace tf::host
