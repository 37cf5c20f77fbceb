#pragma once

#include <functional>

namespace tf::core {

// Calls `unload`, and keeps later libraries out of the addresses of those that it unmapped. CUDA's runtime finds a
// kernel by its host address and remembers the answer past dlclose, so a build that lands where an earlier one lay
// crashes or hangs at its first launch. This costs address space, and no memory.
void unload_and_retire_addresses(const std::function<void()>& unload);

}  // namespace tf::core
