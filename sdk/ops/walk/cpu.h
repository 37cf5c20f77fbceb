#pragma once

#include <cstdint>
#include <span>

#include "abi/generate.h"
#include "sdk/ops/rows.h"

namespace tf::sdk::cpu {

// One lane's nodes, slot by slot.
struct Lattice {
  std::span<const int32_t> tokens;  // [nodes]
  std::span<const float> start;     // [factor width]
  Rows in;                          // [nodes, factor width]
  Rows out;                         // as `in`
  float scale = 0;
  float least_length = 0;
};

// Takes each slot's best candidate in turn. The first slot's token is at `position`. scores: [nodes]; path: [slots].
void walk(const Lattice& lattice, const tf_sampling& sampling, uint32_t position, std::span<float> scores,
          std::span<int32_t> path);

}  // namespace tf::sdk::cpu
