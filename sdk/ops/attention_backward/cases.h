#pragma once

#include "sdk/contract/case.h"
#include "sdk/ops/attention_backward/cuda.h"

namespace tf::sdk::attention_backward {

// The cases of all seven kernels, under the names that their unit gave them.
void add_cases(contract::Cases& cases, const Kernels& kernels);

}  // namespace tf::sdk::attention_backward
