#pragma once

#include <algorithm>

#include "sdk/program/step_builder.h"

namespace tf::sdk {

// Puts the batch's rows in their lanes' rings: of a run that is longer than the ring, only the last rows.
struct StoreRing {
  static constexpr const char* kName = "store_ring";

  Rows input{};
  Ring<float> ring{};

  // Null if a later row of the run takes that place.
  TF_HOST_DEVICE float* destination(const Batch& batch, uint32_t row) const {
    const BatchRun& run = batch.run_at(row);
    const uint32_t index = row - run.first_row;
    return index + ring.length >= run.rows ? ring.at(run.lane, run.position + index) : nullptr;
  }

  void plan(StepBuilder& build) const {
    if (build.on_cuda()) build.name_kernel("ring", "store_ring");
  }
};

// Gives each run's first row the ring's row for the position before, or zeros at position 0. The other rows get the
// row of `own` before theirs or, with no `own`, the same as the first.
struct PreviousRows {
  static constexpr const char* kName = "previous_rows";

  Ring<float> ring{};
  Rows own{};
  Rows output{};  // not `own`

  // Null for zeros.
  TF_HOST_DEVICE const float* source(const Batch& batch, uint32_t row) const {
    const BatchRun& run = batch.run_at(row);
    if (own && row > run.first_row) return own.row(row - 1);
    return run.position > 0 ? ring.at(run.lane, run.position - 1) : nullptr;
  }

  void plan(StepBuilder& build) const {
    if (build.on_cuda()) build.name_kernel("ring", "previous_rows");
  }
};

namespace cpu {

inline void run(const Queue& queue, const Pass& pass, const StoreRing& op) {
  queue.pool.for_each(pass.rows, op.input.width, [&](size_t row) {
    if (float* to = op.destination(*pass.batch, row)) std::ranges::copy(op.input[row], to);
  });
}

inline void run(const Queue& queue, const Pass& pass, const PreviousRows& op) {
  queue.pool.for_each(pass.rows, op.output.width, [&](size_t row) {
    const float* from = op.source(*pass.batch, row);
    for (size_t i = 0; i < op.output.width; ++i) op.output[row][i] = from != nullptr ? from[i] : 0;
  });
}

}  // namespace cpu

namespace cuda {
void run(const Queue& queue, const Pass& pass, const StoreRing& op);
void run(const Queue& queue, const Pass& pass, const PreviousRows& op);
}  // namespace cuda

}  // namespace tf::sdk
