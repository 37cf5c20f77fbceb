#pragma once

#include "sdk/targets/cuda/builder.h"

namespace tf::sdk::cuda {

// Adds the block's mixer, of the normed residual stream, to that stream.
void lower_block(Builder& build, const Block& block);

// Parts of blocks, for drafters to use too.
void need_attention_kernel(const Attention& attention);
// From queries, and a cache that holds their rows, to the input of o_proj.
Operand attend(Builder& build, const Rows& queries, const KvCache& cache);
// Up to the input of down_proj.
Operand activate(Builder& build, const Mlp& mlp, const Operand& input);

}  // namespace tf::sdk::cuda
