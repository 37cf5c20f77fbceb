#include "sdk/ops/mamba/head.cuh"

namespace tf::sdk::cuda {
namespace {

// Fills stages with the steps that MambaConv has left.
template <int kSpans>
class StepCopier {
 public:
  __device__ StepCopier(const MambaScan& op, const BatchRun& run) : op_(op), inputs_(op.steps.row(run.first_step)) {}

  __device__ void fill(ScanStage<kSpans>& stage, uint32_t head, uint32_t first, uint32_t steps) const {
    const HeadColumns columns(op_, head);
    const uint32_t lane = threadIdx.x % 32;
    for (uint32_t i = threadIdx.x / 32; i < kStageSteps && first + i < steps; i += blockDim.x / 32) {
      ScanStep<kSpans>& to = stage[i];
      const float* from = inputs_ + size_t{first + i} * op_.steps.stride;
#pragma unroll
      for (uint32_t j = lane; j < kSpans * 16; j += 32) {
        const bool real = 4 * j < op_.state_size;
        copy_async(&to.b[j], from + columns.b + (real ? 4 * j : 0), real);
        copy_async(&to.c[j], from + columns.c + (real ? 4 * j : 0), real);
      }
      if (4 * lane < op_.head_dim) copy_async(&to.x[lane], from + columns.x + 4 * lane);
      if (lane == 0) copy_async(&to.size_and_decay, from + columns.end + 4 * head);
    }
    commit_copies();
  }

 private:
  const MambaScan& op_;
  const float* const inputs_;
};

template <int kSpans>
__global__ void __launch_bounds__(kMostScanThreads) mamba_scan_head(MambaScan op, Pass pass, uint32_t block_heads) {
  release_next_kernel();
  const BatchRun run = pass.batch->runs[blockIdx.y];
  if (blockIdx.y >= pass.batch->run_count) return;
  const uint32_t head = blockIdx.x * block_heads;
  scan_heads<kSpans>(op, pass.role, run, head, min(head + block_heads, op.heads), StepCopier<kSpans>(op, run));
}

template <int kSpans>
void scan(const Queue& queue, const Pass& pass, const MambaScan& op) {
  // With many runs a block takes several heads, and fetches for each while it scans the one before.
  const uint32_t block_heads = pass.runs >= 48 ? 4 : pass.runs >= 16 ? 2 : 1;
  launch_up_to<mamba_scan_head<kSpans>, kMostScanThreads>(queue, dim3(divide_up(op.heads, block_heads), pass.runs),
                                                          divide_up(4 * op.head_dim, 32) * 32, 0, op, pass,
                                                          block_heads);
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const MambaScan& op) {
  (op.state_size <= 64 ? scan<1> : op.state_size <= 128 ? scan<2> : scan<4>)(queue, pass, op);
}

}  // namespace tf::sdk::cuda
