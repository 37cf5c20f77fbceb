// Compiled once for each prefix, which the build defines as TF_ATTENTION_BACKWARD_PREFIX.
#include "sdk/ops/attention_backward/kernels.cuh"
#include "tests/sdk/ops/attention_backward/image.h"

const tf::sdk::attention_backward::Kernels& tf::testing::image_kernels() { return sdk::attention_backward::kKernels; }
