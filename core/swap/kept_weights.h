#pragma once

#include "core/device/lease.h"
#include "core/lanes/generator.h"

namespace tf::core {

// Loads a build in the place of one that is gone, but for its weights: the new build may be able to use them, or may
// need their room.
template <typename Load>
auto load_with_or_without(SharedBuffers& weights, const Load& load) {
  try {
    return load();
  } catch (const PluginError& error) {
    if (error.status() != TF_OUT_OF_MEMORY || weights.empty()) throw;
  }
  weights.clear();
  return load();
}

}  // namespace tf::core
