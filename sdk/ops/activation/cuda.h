#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::sdk::cuda {

// silu(gate) * up. The other activation, relu squared, is an epilogue of the product.
struct SiluGate {
  Rows gate;
  Rows up;
  Operand output;
};

void run(const Queue& queue, const Pass& pass, const SiluGate& op);

}  // namespace tf::sdk::cuda
