// The arguments of the seven kernels in kernels.cuh. T, H, G, D, h and P are the geometry's; uint16_t holds bf16.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sdk/cuda/launch.h"
#include "sdk/ops/attention_backward/geometry.h"

namespace tf::sdk::attention_backward {

// What stands between the projections and the attention's queries and keys.
struct Projected {
  const uint16_t* q = nullptr;         // [T, H, 2, D]: a head's queries, then its gates
  const uint16_t* k = nullptr;         // [T, G, D]
  const float* q_gain = nullptr;       // [D]
  const float* k_gain = nullptr;       // [D]
  const float* frequencies = nullptr;  // [h], radians per position
};

// The forward pass again: queries and keys are normed and turned, values are copied.
struct Prep {
  Geometry geometry;
  Projected projected;
  const uint16_t* v = nullptr;  // [T, G, D]
  uint16_t* qkv = nullptr;      // out [T, H + 2G, D]
};

// Back through y = o * sigmoid(z).
struct GateBack {
  Geometry geometry;
  const uint16_t* q_projected = nullptr;  // [T, H, 2, D]; z is in the gate slots
  const uint16_t* y = nullptr;            // [T, H, D], kept from the forward pass
  const float* dy = nullptr;              // [T, H, D]
  float* d_o = nullptr;                   // out [T, H, D]
  float* d_q_projected = nullptr;         // out [T, H, 2, D], the gate slots only
};

// Back through the softmax, to the queries.
struct QueryBack {
  Geometry geometry;
  const uint16_t* qkv = nullptr;            // [T, H + 2G, D]
  const uint16_t* prefix_keys = nullptr;    // [P, G, D], already normed and turned
  const uint16_t* prefix_values = nullptr;  // [P, G, D]
  const float* d_o = nullptr;               // [T, H, D]
  float* p = nullptr;                       // out [H, T, P + T], zero where masked
  float* ds = nullptr;                      // out, as p
  float* dq = nullptr;                      // out [T, H, D]
};

// To the rows' own keys and values.
struct KeyValueBack {
  Geometry geometry;
  const uint16_t* qkv = nullptr;  // [T, H + 2G, D]
  const float* d_o = nullptr;     // [T, H, D]
  const float* p = nullptr;       // [H, T, P + T]
  const float* ds = nullptr;      // as p
  float* dk = nullptr;            // out [T, G, D]
  float* dv = nullptr;            // out [T, G, D], which is the v projection's gradient too
};

// Back through the turn and the norm. The gains get no gradient.
struct PrepBack {
  Geometry geometry;
  Projected projected;
  const float* dq = nullptr;       // [T, H, D]
  const float* dk = nullptr;       // [T, G, D]
  float* d_q_projected = nullptr;  // out [T, H, 2, D], the query slots only
  float* d_k_projected = nullptr;  // out [T, G, D]
};

// total = (total, if accumulating) + (parts[0] + parts[1] + ...), in that order.
struct SumParts {
  const float* parts = nullptr;  // [count, rows, columns]
  float* total = nullptr;        // [rows, columns], a row every `stride`
  uint32_t count = 0;
  uint32_t rows = 0;
  uint32_t columns = 0;
  uint32_t stride = 0;
  bool accumulate = false;
};

// y += x.
struct Axpy {
  const float* x = nullptr;
  float* y = nullptr;
  size_t count = 0;
};

// The launchers of one unit's kernels. Each refuses sizes that it cannot serve, with TF_BAD_ARGUMENT.
struct Kernels {
  const char* prefix;
  void (*prep)(const cuda::Queue&, const Prep&);
  void (*gate_back)(const cuda::Queue&, const GateBack&);
  void (*q)(const cuda::Queue&, const QueryBack&);
  void (*kv)(const cuda::Queue&, const KeyValueBack&);
  void (*prep_back)(const cuda::Queue&, const PrepBack&);
  void (*sum_parts)(const cuda::Queue&, const SumParts&);
  void (*axpy)(const cuda::Queue&, const Axpy&);
};

}  // namespace tf::sdk::attention_backward
