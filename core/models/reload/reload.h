#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/models/swappable.h"
#include "core/plugins/registry.h"

namespace tf::core {

// One capability of a served model.
struct ServedCapability {
  std::string model;
  std::string engine;  // as choose_plugin takes it
  Swappable* holder = nullptr;
};

struct ModelSwap {
  std::string model;
  std::string capability;
  SwapOutcome outcome;
};

enum class PluginChange : uint8_t { kUnchanged, kAdded, kSwapped, kRemoved, kFailed };

struct PluginReport {
  PluginChange change = PluginChange::kUnchanged;
  std::filesystem::path file;  // of the build that was tried, or removed
  std::string error;           // for kFailed
  // For kSwapped and kRemoved.
  std::string old_build_id;
  bool old_is_unmapped = false;
  std::vector<ModelSwap> swaps;
};

struct ReloadReport {
  std::vector<PluginInfo> loaded;
  std::map<std::string, PluginReport> by_name;    // all of those, and the ones that failed or were removed
  std::vector<std::filesystem::path> companions;  // of every file that was found
};

const char* name_of(PluginChange change);
const char* name_of(SwapWay way);

// Brings the registry and the served models to what a fresh start would find in the plugin folders, one plugin at a
// time. A plugin that fails stays as it was. Throws InputError if a folder cannot be listed.
ReloadReport reload_plugins(PluginRegistry& registry, const std::vector<ServedCapability>& capabilities,
                            std::chrono::duration<double> trial_limit);

}  // namespace tf::core
