#include "core/serving/row_runs.h"

#include <algorithm>

namespace tf::core {

std::vector<const uint16_t*> piece_embeddings(const RowRuns& runs, uint32_t first, uint32_t count) {
  std::vector<const uint16_t*> embeddings;
  for (const RowRun& run : runs) {
    for (uint32_t at = std::max(first, run.position); at < std::min(first + count, run.end()); ++at) {
      embeddings.resize(count);
      embeddings[at - first] = run.row(at - run.position);
    }
  }
  return embeddings;
}

void cut_runs(RowRuns& runs, uint32_t position) {
  std::erase_if(runs, [&](const RowRun& run) { return run.position >= position; });
  if (!runs.empty()) runs.back().count = std::min(runs.back().end(), position) - runs.back().position;
}

}  // namespace tf::core
