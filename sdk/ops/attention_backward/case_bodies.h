// The cases' bodies, and what they share. Errors are counted in fp32 roundings, from the steps of kernels.cuh.
#pragma once

#include <functional>
#include <vector>

#include "sdk/contract/trial.h"
#include "sdk/ops/attention_backward/cuda.h"

namespace tf::sdk::attention_backward {

// A shape's variant.
enum Heads : uint32_t {
  kPairs,      // 4 heads over 2; a quarter of each turns
  kWideGroup,  // 16 over 2, as in Qwen3-Next
  kUngrouped,  // 3 over 3; all of each turns, far into a context
  kOneGroup,   // 5 over 1; nothing turns, and scores are large enough to overflow an unshifted exp
};

Geometry geometry_of(const contract::Trial& trial, uint32_t head_dim, uint32_t prefix = 0);

// For a tensor [rows, heads, head_dim] whose formula gives a head at a time.
contract::Reference head_by_head(uint32_t heads, uint32_t head_dim,
                                 const std::function<std::vector<contract::Expected>(uint32_t, uint32_t)>& formula);

contract::Table in_bf16(const contract::Trial& trial, contract::Table table);

// An empty table is a null pointer.
const float* f32_input(contract::Trial& trial, const contract::Table& table);
const uint16_t* bf16_input(contract::Trial& trial, const contract::Table& table);

// k is the head's width.
void check_prep(contract::Trial& trial, const Kernels& kernels);
void check_prep_without_first_rounding(contract::Trial& trial);
void check_prep_back(contract::Trial& trial, const Kernels& kernels);

// n is the head's width, and k the prefix.
void check_q(contract::Trial& trial, const Kernels& kernels);
void check_kv(contract::Trial& trial, const Kernels& kernels);

}  // namespace tf::sdk::attention_backward
