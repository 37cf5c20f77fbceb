#pragma once

#include <string>

#include "core/checkpoint/checkpoint.h"
#include "core/plugins/calls.h"

namespace tf::core {

// The checkpoint's files are no longer those that were loaded. As after a fault of the device, the instance is lost.
class WeightsChanged : public PluginError {
 public:
  explicit WeightsChanged(const std::string& message) : PluginError(TF_DEVICE_FAULT, message) {}
};

inline void require_unchanged(const Checkpoint& checkpoint) {
  if (const std::string why = checkpoint.why_changed(); !why.empty()) throw WeightsChanged(why);
}

// For when a plugin's `create` has returned. Throws WeightsChanged.
inline void finish_loading(const Checkpoint& checkpoint) {
  require_unchanged(checkpoint);
  checkpoint.evict_released();
}

}  // namespace tf::core
