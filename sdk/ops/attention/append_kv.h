#pragma once

#include <cstdint>

#include "sdk/base/kv_cache.h"
#include "sdk/program/op.h"

namespace tf::sdk {

// From the projections to attention: adds the biases, norms each head of the queries and keys, turns it by its position
// (RoPE), and stores keys and values at that position. Each step but the last is left out if its pointer is null.
struct AppendKv {
  static constexpr const char* kName = "append_kv";

  Rows queries{};  // changed in place; may be absent
  Rows keys{};
  Rows values{};
  bool gated = false;  // each head of `queries` is its query and then its output gate, which gets only the bias
  const float* query_bias = nullptr;  // each as wide as its rows
  const float* key_bias = nullptr;
  const float* value_bias = nullptr;
  const float* query_gain = nullptr;  // [head_dim] each, of an RMS norm
  const float* key_gain = nullptr;
  float epsilon = 0;
  const float* frequencies = nullptr;  // [rotary_dim / 2], radians per position
  uint32_t rotary_dim = 0;             // even: only so many of a head's first values turn
  bool interleaved = false;            // value 2i turns with 2i + 1, rather than i with i + rotary_dim / 2
  // Exactly one of these.
  KvCache cache{};
  KvRing ring{};

  TF_HOST_DEVICE bool into_ring() const { return ring.head_dim != 0; }
  TF_HOST_DEVICE uint32_t head_dim() const { return into_ring() ? ring.head_dim : cache.head_dim; }
  TF_HOST_DEVICE uint32_t kv_heads() const { return into_ring() ? ring.kv_heads : cache.kv_heads; }
  TF_HOST_DEVICE uint32_t query_stride() const { return (gated ? 2 : 1) * head_dim(); }
  TF_HOST_DEVICE uint32_t turning_pairs() const { return frequencies != nullptr ? rotary_dim / 2 : 0; }
  // Whether a later row of the same run takes this one's place in the ring.
  TF_HOST_DEVICE bool overwritten(const BatchRun& run, uint32_t position) const {
    return into_ring() && position + ring.rows.length < run.position + run.rows;
  }

  void plan(StepBuilder& build) const;
};

namespace cpu {
void run(const Queue& queue, const Pass& pass, const AppendKv& op);
}

namespace cuda {
inline constexpr uint32_t kMaxHeadDim = 256;
void run(const Queue& queue, const Pass& pass, const AppendKv& op);
}  // namespace cuda

}  // namespace tf::sdk
