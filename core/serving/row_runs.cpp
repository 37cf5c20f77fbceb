#include "core/serving/row_runs.h"

#include <algorithm>
#include <random>

namespace tf::core {

// The standard fixes what seed_seq and mt19937 give, so keys on disk hold for any build.
std::vector<int32_t> cache_key(std::span<const int32_t> tokens, const RowRuns& runs) {
  std::vector<int32_t> key(tokens.begin(), tokens.end());
  for (const RowRun& run : runs) {
    std::seed_seq seed(run.identity.begin(), run.identity.end());
    std::mt19937 draw(seed);
    std::generate_n(key.begin() + run.position, run.count, [&] { return -1 - static_cast<int32_t>(draw() >> 1); });
  }
  return key;
}

std::vector<const uint16_t*> piece_embeddings(const RowRuns& runs, uint32_t first, uint32_t count) {
  std::vector<const uint16_t*> embeddings;
  for (const RowRun& run : runs) {
    for (uint32_t at = std::max(first, run.position); at < std::min(first + count, run.end()); ++at) {
      embeddings.resize(count);
      embeddings[at - first] = run.values.get() + size_t{at - run.position} * run.width;
    }
  }
  return embeddings;
}

void cut_runs(RowRuns& runs, uint32_t position) {
  std::erase_if(runs, [&](const RowRun& run) { return run.position >= position; });
  if (!runs.empty()) runs.back().count = std::min(runs.back().end(), position) - runs.back().position;
}

}  // namespace tf::core
