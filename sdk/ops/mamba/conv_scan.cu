#include <algorithm>

#include "sdk/ops/mamba/column.cuh"
#include "sdk/ops/mamba/conv_scan.h"
#include "sdk/ops/mamba/head.cuh"

namespace tf::sdk::cuda {
namespace {

constexpr int kFusedSpans = MambaConvScan::kSpans;
static_assert(kStageSteps == ConvColumn::kStrip);

// Fills stages by running the conv, a column a thread: B, C, x, then the step size. Each head of a group works out B
// and C for itself, and the first saves their inputs.
class StepConvolver {
 public:
  static constexpr uint32_t kStateColumns = 64 * kFusedSpans;

  __device__ StepConvolver(const MambaScan& op, const MambaConv& conv, const BatchRun& run)
      : is_state_(threadIdx.x < 2 * kStateColumns),
        is_size_(threadIdx.x == 2 * kStateColumns + op.head_dim),
        saves_(!is_state_ || blockIdx.x % (op.heads / op.groups) == 0),
        own_(conv, run, column(op)) {
    own_.prefetch_history();
  }

  __device__ void fill(ScanStage<kFusedSpans>& stage, uint32_t first, uint32_t steps) const {
    constexpr size_t kStride = sizeof(ScanStep<kFusedSpans>) / sizeof(float);
    float* to = is_size_ ? &stage[0].size_and_decay.x : reinterpret_cast<float*>(stage) + threadIdx.x;
    if (first >= steps) return;
    if (is_real_) {
      own_.write_strip(first, to, kStride, saves_);
    } else if (is_state_) {
      for (int i = 0; i < kStageSteps; ++i) to[i * kStride] = 0;
    }
  }

 private:
  __device__ uint32_t column(const MambaScan& op) {
    const HeadColumns columns(op, blockIdx.x);
    const uint32_t index = is_state_ ? threadIdx.x % kStateColumns : threadIdx.x - 2 * kStateColumns;
    is_real_ = is_size_ || index < (is_state_ ? op.state_size : op.head_dim);
    if (is_size_ || !is_real_) return columns.end + blockIdx.x;
    return index + (!is_state_ ? columns.x : threadIdx.x < kStateColumns ? columns.b : columns.c);
  }

  const bool is_state_;
  const bool is_size_;
  const bool saves_;
  bool is_real_;
  const ConvColumn own_;
};

__global__ void __launch_bounds__(kMostScanThreads) mamba_conv_scan_head(MambaConvScan op, Pass pass) {
  release_next_kernel();
  if (blockIdx.y >= pass.batch->run_count) return;
  const BatchRun& run = pass.batch->runs[blockIdx.y];
  scan_head<kFusedSpans>(op.scan, pass, run, StepConvolver(op.scan, op.conv, run));
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const MambaConvScan& op) {
  const MambaScan& scan = op.scan;
  const uint32_t threads = std::max(4 * scan.head_dim, 2 * 64 * kFusedSpans + scan.head_dim + 1);
  launch_up_to<mamba_conv_scan_head, kMostScanThreads>(queue, dim3(scan.heads, pass.runs), divide_up(threads, 32) * 32,
                                                       0, op, pass);
}

}  // namespace tf::sdk::cuda
