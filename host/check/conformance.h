// Whether a plugin keeps the ABI's rules. docs/kernel-contract.md describes the checks.
#pragma once

#include <string>

#include "host/check/child.h"
#include "host/check/options.h"

namespace tf::core {
class PluginRegistry;
struct ModelOptions;
}  // namespace tf::core

namespace tf::check {

// What can be asked with no checkpoint: exports, loading and unloading, and the tables.
void check_library(const std::string& file, const Channel& channel);

// What takes an instance of options.model: the growth rule, exactness, snapshots and handover.
void check_with_model(const Options& options, const Channel& channel);

// Its parts for plugins that run jobs.
void check_tower(const core::PluginRegistry& registry, const core::ModelOptions& wishes, const Channel& channel);
void check_vae(const core::PluginRegistry& registry, core::ModelOptions wishes, const Channel& channel);

}  // namespace tf::check
