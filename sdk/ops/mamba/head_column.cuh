#pragma once

#include "sdk/ops/mamba/column.cuh"
#include "sdk/ops/mamba/conv_scan.h"
#include "sdk/ops/mamba/head.cuh"

namespace tf::sdk::cuda {

inline constexpr int kFusedSpans = MambaConvScan::kSpans;
static_assert(kStageSteps == ConvColumn::kStrip);

// One thread's part in making a head's steps by running the conv: a column of B, of C, of x, or the step size, in that
// order. Each head of a group works out B and C for itself, and the first saves their inputs.
struct HeadColumn {
  static constexpr uint32_t kStateColumns = 64 * kFusedSpans;
  static constexpr size_t kStride = sizeof(ScanStep<kFusedSpans>) / sizeof(float);  // of a stage's steps

  uint32_t column;  // among the conv's inputs
  uint32_t place;   // in a step
  bool is_real;
  bool is_padding;  // of the state, which must read as zero
  bool saves;

  __host__ __device__ static constexpr uint32_t count(uint32_t head_dim) { return 2 * kStateColumns + head_dim + 1; }

  // `index` may be past count().
  __device__ HeadColumn(const MambaScan& scan, uint32_t head, uint32_t index) {
    const HeadColumns columns(scan, head);
    const bool is_state = index < 2 * kStateColumns;
    const bool is_size = index + 1 == count(scan.head_dim);
    is_padding = is_state && index % kStateColumns >= scan.state_size;
    is_real = !is_padding && index < count(scan.head_dim);
    saves = !is_state || head % (scan.heads / scan.groups) == 0;
    place = is_size ? offsetof(ScanStep<kFusedSpans>, size_and_decay) / sizeof(float) : index;
    column = is_size || !is_real ? columns.end + head
             : is_state          ? (index < kStateColumns ? columns.b : columns.c) + index % kStateColumns
                                 : columns.x + index - 2 * kStateColumns;
  }

  __device__ float* in(ScanStage<kFusedSpans>& stage) const { return reinterpret_cast<float*>(stage) + place; }
};

}  // namespace tf::sdk::cuda
