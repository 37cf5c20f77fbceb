#pragma once

#include "sdk/ops/mamba/conv.h"
#include "sdk/ops/mamba/scan.h"
#include "sdk/program/step_builder.h"

namespace tf::sdk {

// The conv and then the scan in one CUDA kernel, which gives the same bits and leaves no steps in memory. It is for a
// round of one row: with more rows it is slower, and it cannot do prefill.
struct MambaConvScan {
  static constexpr const char* kName = "mamba_conv_scan";
  static constexpr int kSpans = 2;  // of 64 state columns

  MambaConv conv{};
  MambaScan scan{};

  // Among the scans that have a CUDA kernel.
  static bool serves(const MambaScan& scan) { return divide_up(scan.state_size, 64) == kSpans; }

  void plan(StepBuilder& build) {
    conv.plan(build);
    scan.plan(build);
    build.need_kernel(serves(scan), "a fused Mamba conv and scan with state size", scan.state_size, "68 to 128");
    build.name_kernel("one-row mamba", "mamba_conv_scan_head");
  }
};

namespace cuda {
void run(const Queue& queue, const Pass& pass, const MambaConvScan& op);
}

}  // namespace tf::sdk
