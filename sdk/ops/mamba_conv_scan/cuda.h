#pragma once

#include "sdk/ops/mamba_conv/cuda.h"
#include "sdk/ops/mamba_scan/cuda.h"

namespace tf::sdk::cuda {

// The conv and then the scan, with the same bits. A round of one row may take one launch, which leaves no steps in
// memory; with more rows that is slower.
struct MambaConvScan {
  MambaConv conv;
  MambaScan scan;
};

void run(const Queue& queue, const Pass& pass, const MambaConvScan& op);

}  // namespace tf::sdk::cuda
