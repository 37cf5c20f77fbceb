#pragma once

#include <cstdint>

#include "core/models/options.h"
#include "core/plugins/registry.h"

namespace tf::host {

// In the order of core::ModelSummary, which is also that in which a checkpoint is tried for each kind.
enum class ModelKind : uint8_t { kLanguage, kImageEmbedder, kLatent };

struct KindTraits {
  const char* capability;
  const char* noun;
  const char* route;
};

const KindTraits& traits_of(ModelKind kind);

// By the capability that a plugin serves for the checkpoint. With none, an InputError has each plugin's reason.
ModelKind kind_of(const core::PluginRegistry& registry, const core::ModelOptions& options);

}  // namespace tf::host
