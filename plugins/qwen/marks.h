#pragma once

#include <vector>

#include "plugins/qwen/settings.h"
#include "sdk/engine/language_plugin.h"

namespace tf::qwen {

// How the model writes its reasoning and its tool calls. Releases of one architecture differ, as Qwen3-Coder does from
// Qwen3-MoE, and only their chat templates tell.
std::vector<sdk::Property> marks_of(const tf_checkpoint& checkpoint, Generation generation);

}  // namespace tf::qwen
