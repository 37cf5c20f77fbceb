#pragma once

#include <string>
#include <vector>

#include "core/hub/cache.h"
#include "core/hub/client.h"

namespace tf::core {

// Everything here blocks, and throws InputError.

// Those of `names` that the commit's snapshot lacks.
std::vector<HubFile> describe_missing(const HubClient& hub, const CachedRepository& cache, const std::string& commit,
                                      std::vector<std::string> names);

uint64_t bytes_to_download(const CachedRepository& cache, const std::vector<HubFile>& files);

// Throws unless the cache's disk has that much free.
void check_room(const CachedRepository& cache, uint64_t bytes);

// Brings them into the snapshot, several at a time, and shows the progress as `title`.
void download_files(const HubClient& hub, const CachedRepository& cache, const std::string& commit,
                    const std::vector<HubFile>& files, const std::string& title);

}  // namespace tf::core
