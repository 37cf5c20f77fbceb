#pragma once

#include <cstdint>

#include "sdk/base/kv_cache.h"
#include "sdk/program/op.h"

namespace tf::sdk {

// Each row sees all of its own run, which the ring already holds, and what lies less than `window` behind it. Scores
// are scaled by 1 / sqrt(head_dim). On CUDA head_dim is 64 or 128.
struct RingAttend {
  static constexpr const char* kName = "ring_attention";

  Rows queries{};
  KvRing ring{};
  uint32_t window = 0;
  const float* sinks = nullptr;  // [heads] or null: scores with no value
  Operand output{};

  TF_HOST_DEVICE uint32_t group_size() const { return queries.width / ring.head_dim / ring.kv_heads; }
  TF_HOST_DEVICE uint32_t oldest_key(uint32_t position) const { return position < window ? 0 : position - window + 1; }

  void plan(StepBuilder& build) const;
};

namespace cpu {
void run(const Queue& queue, const Pass& pass, const RingAttend& op);
}
namespace cuda {
void run(const Queue& queue, const Pass& pass, const RingAttend& op);
}

}  // namespace tf::sdk
