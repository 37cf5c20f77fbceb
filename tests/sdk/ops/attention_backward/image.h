#pragma once

#include "sdk/ops/attention_backward/cuda.h"

namespace tf::testing {

// The kernels of image.cu, under the prefix that it was compiled with.
const sdk::attention_backward::Kernels& image_kernels();

}  // namespace tf::testing
