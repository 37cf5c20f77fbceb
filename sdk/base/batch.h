// What a pass consists of. Kernels read it from the target's memory, so one CUDA graph serves any mix of lanes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sdk/base/host_device.h"
#include "sdk/base/limits.h"

namespace tf::sdk {

// A row's role, never the row count, chooses its arithmetic.
enum class Role : uint8_t { kPrefill, kDecode };

// Consecutive rows of one lane: a prompt piece or a window. Position 0 starts the lane afresh.
struct BatchRun {
  uint32_t lane;
  uint32_t position;
  uint32_t first_row;
  uint32_t rows;
  // The lane's recurrent state lacks this many rows before `position`, which a kernel replays from their saved inputs.
  uint32_t replay_rows;
  uint32_t first_step;  // among all runs' steps: a run's replayed rows, then its new ones
  uint32_t top_k;
  float temperature;
  float top_p;
  float min_p;
  uint64_t seed;
  bool defers = false;         // leaves the stored recurrent state as it is
  uint8_t unstored_steps = 0;  // a piece's last steps, which lie past the last edge of a chunk

  // After how many of its steps recurrent state is stored; 0 for never. Only a window's first row is sure to be kept.
  TF_HOST_DEVICE uint32_t stored_steps(Role role) const {
    if (role == Role::kPrefill) return replay_rows + rows - unstored_steps;
    return defers ? 0 : replay_rows + (rows > 0 ? 1 : 0);
  }
};

// Written before the first kernel starts, so it may be read ahead of wait_for_inputs().
struct Batch {
  uint32_t rows;
  uint32_t run_count;
  BatchRun runs[kMaxLanes];
  uint8_t run_of_row[kMaxPrefillRows];
  int32_t tokens[kMaxPrefillRows];

  TF_HOST_DEVICE const BatchRun& run_at(uint32_t row) const { return runs[run_count > 1 ? run_of_row[row] : 0]; }
  TF_HOST_DEVICE uint32_t position_of(uint32_t row) const { return run_at(row).position + row - run_at(row).first_row; }
};

// For a batch in the target's memory, which the launching thread may not touch.
inline int32_t* tokens_of(Batch* batch) {
  return reinterpret_cast<int32_t*>(reinterpret_cast<std::byte*>(batch) + offsetof(Batch, tokens));
}

// One trip through the model, of prompt pieces or of windows, as the launching thread knows it. On the CPU its counts
// are the batch's. A CUDA graph is recorded for rounded-up counts: rows from Batch::rows on hold garbage, which must
// stay in those rows.
struct Pass {
  Role role = Role::kDecode;
  uint32_t rows = 0;
  uint32_t runs = 0;
  const Batch* batch = nullptr;
};

}  // namespace tf::sdk
