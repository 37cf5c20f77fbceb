#pragma once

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

struct Replacement {
  std::string name;
  KeptBuild build;                 // null: the plugin is removed
  std::vector<std::string> order;  // of all plugins' names; a later one outranks an earlier
  bool is_immediate = false;       // as Swappable::swap_to's
};

struct ModelSwap {
  std::string model;
  std::string capability;
  std::string old_plugin;
  SwapOutcome outcome;
};

struct Replaced {
  std::vector<ModelSwap> swaps;
  bool old_is_unmapped = false;
};

const char* name_of(SwapWay way);

// Adds, swaps or removes one plugin, for all served models or none. Throws InputError saying why not.
Replaced replace_plugin(PluginRegistry& registry, const std::vector<ServedCapability>& capabilities,
                        const Replacement& replacement);

}  // namespace tf::core
