#include <algorithm>

#include "sdk/ops/mamba/head_column.cuh"

namespace tf::sdk::cuda {
namespace {

// Fills stages by running the conv.
class StepConvolver {
 public:
  __device__ StepConvolver(const MambaConvScan& op, const BatchRun& run)
      : own_(op.scan, blockIdx.x, threadIdx.x), conv_(op.conv, run, own_.column) {
    conv_.prefetch_history();
  }

  __device__ void fill(ScanStage<kFusedSpans>& stage, uint32_t /*head*/, uint32_t first, uint32_t /*steps*/) const {
    if (own_.is_real) conv_.write_strip(first, own_.in(stage), own_.kStride, own_.saves);
    for (int i = 0; i < kStageSteps && own_.is_padding; ++i) own_.in(stage)[i * own_.kStride] = 0;
  }

 private:
  const HeadColumn own_;
  const ConvColumn conv_;
};

__global__ void __launch_bounds__(kMostScanThreads) mamba_conv_scan_head(MambaConvScan op, Pass pass) {
  release_next_kernel();
  if (blockIdx.y >= pass.batch->run_count) return;
  const BatchRun& run = pass.batch->runs[blockIdx.y];
  scan_heads<kFusedSpans>(op.scan, pass.role, run, blockIdx.x, blockIdx.x + 1, StepConvolver(op, run));
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const MambaConvScan& op) {
  const MambaScan& scan = op.scan;
  const uint32_t threads = std::max(4 * scan.head_dim, HeadColumn::count(scan.head_dim));
  launch_up_to<mamba_conv_scan_head, kMostScanThreads>(queue, dim3(scan.heads, pass.runs), divide_up(threads, 32) * 32,
                                                       0, op, pass);
}

}  // namespace tf::sdk::cuda
