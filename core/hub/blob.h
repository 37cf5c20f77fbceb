#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "core/hub/cache.h"
#include "core/hub/client.h"

namespace tf::core {

// How much of a file the cache has, an interrupted download included.
uint64_t bytes_cached(const CachedRepository& cache, const HubFile& file);

// Afterwards the cache has the file's blob, whole and checked. It goes on from an interrupted download, and waits for
// another process that is at the same blob. `on_progress` is told what bytes_cached would say, and may throw.
void download_blob(const HubClient& hub, const CachedRepository& cache, const std::string& commit, const HubFile& file,
                   const std::function<void(uint64_t)>& on_progress);

}  // namespace tf::core
