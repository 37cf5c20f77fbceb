#include "sdk/ops/mamba/column.cuh"
#include "sdk/ops/run_tiles.h"

namespace tf::sdk::cuda {
namespace {

constexpr uint32_t kThreads = 128;
constexpr int kStrip = ConvColumn::kStrip;
constexpr uint32_t kPromptRows = 2 * kStrip;  // of a run, for each of its blocks

// A thread takes one column of one run, and of its strips of steps every `sharers`-th.
__device__ inline void convolve(const MambaConv& op, Role role, const BatchRun& run, uint32_t sharer,
                                uint32_t sharers) {
  const uint32_t column = blockIdx.x * kThreads + threadIdx.x;
  if (column >= op.channels + op.heads) return;
  const ConvColumn own(op, run, column);
  float* steps =
      op.steps.row(run.first_step) + (column < op.channels ? column : op.channels + 4 * (column - op.channels));
  if (sharer == 0) own.prefetch_history();
  wait_for_inputs();

  const size_t stride = op.steps.stride;
  // In a piece, the first sharer takes all three strips that may read the ring.
  static_assert(kPrefillChunk - 1 + kConvTaps - 1 <= 3 * kStrip);
  const int held = role == Role::kPrefill ? 2 * kStrip : 0;
  for (int first = sharer == 0 ? 0 : held + sharer * kStrip; first < own.steps();
       first += first < held ? kStrip : sharers * kStrip) {
    own.write_strip(first, steps + first * stride, stride, role == Role::kDecode);
  }
  // A piece can wrap around the ring, so its rows are saved by the only thread that reads the history.
  if (role == Role::kPrefill && sharer == 0) own.save_last_rows(run.unstored_steps);
}

template <Role kRole>
__global__ void __launch_bounds__(kThreads) mamba_conv_steps(MambaConv op, Pass pass) {
  release_next_kernel();
  if constexpr (kRole == Role::kPrefill) {
    const RunTiles tiles{kPromptRows};
    const auto [run, index] = tiles.find(pass, blockIdx.y);
    if (index < tiles.count(run)) convolve(op, kRole, run, index, tiles.count(run));
  } else if (blockIdx.z < pass.batch->run_count) {
    // Where new rows overwrite replayed ones, one thread takes them all in order.
    const BatchRun& run = pass.batch->runs[blockIdx.z];
    const uint32_t sharers = kConvTaps - 1 + run.replay_rows + run.rows > op.ring.length ? 1 : gridDim.y;
    if (blockIdx.y < sharers) convolve(op, kRole, run, blockIdx.y, sharers);
  }
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const MambaConv& op) {
  const uint32_t across = divide_up(op.channels + op.heads, kThreads);
  if (pass.role == Role::kPrefill) {
    const dim3 grid(across, RunTiles{kPromptRows}.blocks(pass));
    return launch<mamba_conv_steps<Role::kPrefill>, kThreads>(queue, grid, op, pass);
  }
  const dim3 grid(across, pass.rows > 1 && pass.rows < 48 ? 2 : 1, pass.runs);
  launch<mamba_conv_steps<Role::kDecode>, kThreads>(queue, grid, op, pass);
}

}  // namespace tf::sdk::cuda
