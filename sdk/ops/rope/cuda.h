#pragma once

#include <cstdint>

#include "sdk/cuda/batch.h"
#include "sdk/cuda/kv_cache.h"
#include "sdk/cuda/launch.h"
#include "sdk/cuda/layout.h"

namespace tf::sdk::cuda {

// Turns queries (in place) and keys by their positions, then appends keys and values to the cache.
struct RopeAppend {
  Rows queries;
  Rows keys;
  Rows values;
  const float* frequencies = nullptr;  // [head_dim / 2]; null: nothing turns
  KvCache cache;
};

void run(const Queue& queue, const Pass& pass, const RopeAppend& op);

}  // namespace tf::sdk::cuda
