#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "sdk/cuda/batch.h"
#include "sdk/engine/target.h"

namespace tf::sdk::cuda {

// Fills `batch`, and returns how many of its leading bytes the device needs.
inline size_t describe(std::span<const Run> runs, Batch& batch) {
  batch.rows = 0;
  batch.run_count = 0;
  uint32_t steps = 0;
  for (const Run& run : runs) {
    const auto rows = static_cast<uint32_t>(run.tokens.size());
    tf_sampling sampling{};
    if (run.window != nullptr && run.window->sampling != nullptr) sampling = *run.window->sampling;
    if (run.proposal != nullptr) sampling = *run.proposal->sampling;
    if (runs.size() > 1) std::fill_n(batch.run_of_row + batch.rows, rows, batch.run_count);
    std::ranges::copy(run.tokens, batch.tokens + batch.rows);
    batch.runs[batch.run_count++] = {run.lane,        run.position,   batch.rows,     rows,
                                     run.replay_rows, steps,          sampling.top_k, sampling.temperature,
                                     sampling.top_p,  sampling.min_p, sampling.seed};
    batch.rows += rows;
    steps += run.replay_rows + rows;
  }
  return offsetof(Batch, tokens) + batch.rows * sizeof(int32_t);
}

}  // namespace tf::sdk::cuda
