// What a piece or round consists of. Kernels read it from device memory, so one graph serves any mix of lanes.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "sdk/engine/limits.h"

namespace tf::sdk::cuda {

inline constexpr uint32_t kMaxPieceRows = 2048;

// A row's role, never the row count, chooses its arithmetic.
enum class Role : uint8_t { kPrompt, kDecode };

struct BatchRun {
  uint32_t lane;
  uint32_t position;
  uint32_t first_row;
  uint32_t rows;
  uint32_t replay_rows;
  uint32_t first_step;  // steps are replayed rows, then new ones
  uint32_t top_k;
  float temperature;
  float top_p;
  float min_p;
  uint64_t seed;
  bool defers = false;  // leaves the stored Mamba state as it is (sdk/targets/cuda/deferred_stores.h)
};

// Written before the first kernel starts, so it may be read ahead of wait_for_inputs(). A graph is launched for a
// rounded-up row count: rows from `rows` on hold garbage, which must stay in those rows.
struct Batch {
  uint32_t rows;
  uint32_t run_count;
  BatchRun runs[kMaxLanes];
  uint8_t run_of_row[kMaxRoundRows];
  int32_t tokens[kMaxPieceRows];

  __host__ __device__ const BatchRun& run_at(uint32_t row) const { return runs[run_count > 1 ? run_of_row[row] : 0]; }
};

// The host's side of one trip through the model.
struct Pass {
  Role role = Role::kDecode;
  uint32_t rows = 0;  // at least Batch::rows
  uint32_t runs = 0;  // at least Batch::run_count
  const Batch* batch = nullptr;
};

}  // namespace tf::sdk::cuda
