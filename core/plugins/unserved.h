#pragma once

#include "core/plugins/registry.h"

namespace tf::core {

// The code of the error below for a checkpoint that is a drafter.
inline constexpr const char* kIsDrafter = "is_drafter";

// If the checkpoint is a drafter, or there are plugins and none serves it as any kind of model, throws InputError with
// one line that says what it is and what would serve it. Each plugin's reason goes to the debug log, or into the line
// if the checkpoint does not say what it is.
void refuse_if_unserved(const PluginList& plugins, const tf_checkpoint& checkpoint);

}  // namespace tf::core
