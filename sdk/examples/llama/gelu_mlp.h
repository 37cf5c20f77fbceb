#pragma once

#include "sdk/model/blocks.h"

namespace llama {

// down(gelu(gate x) * up x), from the weights of a gated MLP.
tf::sdk::Custom gelu_mlp(const tf::sdk::Mlp& weights);

}  // namespace llama
