#pragma once

#include <string>
#include <vector>

#include "core/hub/cache.h"
#include "core/hub/client.h"

namespace tf::core {

// Brings those of `names` that the commit's snapshot lacks, several at a time, and shows the progress as `title`.
// Throws InputError, before it downloads anything if they would not fit on the disk.
void download_files(const HubClient& hub, const CachedRepository& cache, const std::string& commit,
                    std::vector<std::string> names, const std::string& title);

}  // namespace tf::core
