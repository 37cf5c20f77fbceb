#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/serving/row_runs.h"

namespace tf::core {

// What the prompt cache knows these tokens by, one id for each. A row has a negative id, drawn from its run's identity.
// Unless the scope is empty, every id is then masked with bits drawn from the scope. So keys of two scopes part at
// their start, and nothing that compares keys, in memory or on disk, can match across scopes or take longer for a near
// miss.
std::vector<int32_t> cache_key(std::span<const int32_t> tokens, const RowRuns& runs, std::string_view scope);

}  // namespace tf::core
