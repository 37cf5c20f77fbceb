#pragma once

#include <cstdint>
#include <string>

#include "sdk/checkpoint/binder.h"
#include "sdk/checkpoint/config.h"

namespace tf::sdk {

// What a GGUF's metadata says of a block, under a key that follows the architecture's name and has one value or one for
// each block. 0 if it says nothing.
uint32_t stated_size(const Config& metadata, const std::string& name, uint32_t block);

struct AttentionHeads {
  uint32_t heads = 0;
  uint32_t kv_heads = 0;
  uint32_t head_dim = 0;
};

// From the rows of the block's attn_q and attn_k. Converters get the metadata wrong at times, so it is asked only for
// what those cannot tell, a head's width; if its keys leave that in doubt, they are refused by name.
AttentionHeads gguf_heads(const Config& metadata, const Binder& weights, uint32_t block);

}  // namespace tf::sdk
