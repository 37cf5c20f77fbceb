#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "abi/draft.h"
#include "abi/generate.h"
#include "sdk/base/batch.h"

namespace tf::sdk {

// Consecutive rows of one lane: a prompt piece, a window, or a proposal's pending token. Kernels get it as a BatchRun.
struct Run {
  uint32_t lane = 0;
  uint32_t position = 0;
  // Recurrent state cannot be stepped back, so a window stores it only after its first row, which is always kept.
  // This many further rows of the lane's last window were kept, or were left unstored by its last piece.
  uint32_t replay_rows = 0;
  std::span<const int32_t> tokens;
  std::span<const uint32_t> pages;  // the lane's, through the last of these rows or drafts; only ever appended to
  // The host's request, of which one is set.
  const tf_piece* piece = nullptr;
  const tf_window* window = nullptr;
  const tf_proposal* proposal = nullptr;
  uint8_t unstored_steps = 0;  // as in BatchRun
};

// A field that an older host's struct lacks is null.
#define TF_SDK_FIELD(object, type, field) (TF_HAS(object, type, field) ? (object)->field : nullptr)

// Null for a plain row.
inline const tf_steering* steering_of(const tf_window& window, size_t row) {
  const tf_steering* const* rows = TF_SDK_FIELD(&window, tf_window, steering);
  return rows != nullptr ? rows[row] : nullptr;
}

// Null where they are not wanted.
inline tf_row_logprobs* logprobs_of(const Run& run) {
  return run.piece != nullptr ? TF_SDK_FIELD(run.piece, tf_piece, logprobs)
                              : TF_SDK_FIELD(run.window, tf_window, logprobs);
}

// Returns how many of the batch's leading bytes kernels need.
inline size_t fill_batch(std::span<const Run> runs, Batch& batch) {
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
    batch.runs[batch.run_count++] = {run.lane,          run.position,   batch.rows,     rows,
                                     run.replay_rows,   steps,          sampling.top_k, sampling.temperature,
                                     sampling.top_p,    sampling.min_p, sampling.seed,  false,
                                     run.unstored_steps};
    batch.rows += rows;
    steps += run.replay_rows + rows;
  }
  return offsetof(Batch, tokens) + batch.rows * sizeof(int32_t);
}

}  // namespace tf::sdk
