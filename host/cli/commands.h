#pragma once

#include "core/plugins/registry.h"
#include "host/cli/options.h"

namespace tf::host {

// Each throws with a message fit for the user.
void serve(const Options& options);
void chat(const Options& options);
void pull(const core::PluginRegistry& registry, const Options& options);
void encode(const Options& options);
void decode(const Options& options);
// False if the report shows a fault.
bool verify_latent(const core::PluginRegistry& registry, const Options& options);
void print_plugins(const core::PluginRegistry& registry, const Options& options);
void print_plan(const core::PluginRegistry& registry, const Options& options);

// Puts paths in place of the hub ids of models and drafters, downloading what is missing, for a command that loads.
void resolve_hub_ids(const core::PluginRegistry& registry, Options& options);

}  // namespace tf::host
