// How many bytes a model takes, as the checkpoint stores it and whatever the target.
#pragma once

#include <cstdint>
#include <vector>

#include "sdk/model/model.h"

namespace tf::sdk {

struct Footprint {
  uint64_t dense_bytes = 0;   // weights that every round reads: all but the embedding table and the routed experts
  uint64_t stored_bytes = 0;  // all weights, a tied table counted once, and a drafter's matrices
  uint64_t state_bytes = 0;   // one lane's Mamba states, in fp32
  uint64_t token_bytes = 0;   // one token's keys and values, in bf16
};

Footprint footprint(const Model& model);

uint64_t stored_bytes(const Mlp& mlp);
uint64_t token_bytes(const Attention& attention);

// A block's matrices, less those of its routed experts.
std::vector<const Matrix*> dense_matrices(const Block& block);
// All of them, routed experts too.
std::vector<const Matrix*> drafter_matrices(const Model& model);

}  // namespace tf::sdk
