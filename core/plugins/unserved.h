#pragma once

#include <span>

#include "core/plugins/registry.h"
#include "core/util/error.h"

namespace tf::core {

// The code of that error for a checkpoint that is a drafter.
inline constexpr const char* kIsDrafter = "is_drafter";

// For throwing when no plugin serves the checkpoint with any of `capabilities`: one line that says what it is, and what
// would serve it. Each plugin's reason goes to the debug log, or into the line if the checkpoint does not say what it
// is.
InputError no_plugin_serves(const PluginList& plugins, const tf_checkpoint& checkpoint,
                            std::span<const char* const> capabilities);

}  // namespace tf::core
