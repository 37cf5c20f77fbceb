#pragma once

#include <cstdint>
#include <filesystem>

#include "core/hub/hub_id.h"

namespace tf::core {

enum class Pull : uint8_t {
  kNever,    // only what the cache has
  kMissing,  // stays at the cache's commit, if there is one, and does without the hub if it must
  kNewest,
};

// The folder or GGUF file in the Hugging Face cache to open as a checkpoint. In offline mode all is as kNever. Blocks;
// throws InputError naming the model and the cause.
std::filesystem::path pull_model(const HubId& id, Pull pull);

}  // namespace tf::core
