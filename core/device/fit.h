#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "abi/generate.h"
#include "core/device/target.h"

namespace tf::core {

// What the user insisted on; the rest is ours to choose.
struct CapacityOptions {
  std::optional<uint32_t> context;  // --context
  std::optional<uint32_t> lanes;    // --parallel
};

struct MemoryFit {
  uint32_t lanes = 0;
  uint32_t context = 0;
  uint64_t pool_tokens = 0;  // shared by the lanes: from one context to one for each
  uint32_t pass_rows = 0;    // of all the pieces of a pass

  uint64_t budget_bytes = 0;
  uint64_t weight_bytes = 0;
  uint64_t workspace_bytes = 0;
  uint64_t state_bytes = 0;  // of all lanes
  uint64_t pool_bytes = 0;
  uint64_t spare_bytes = 0;  // one more workspace, left unallocated for a swap

  std::string reduction;  // which defaults gave way, as a sentence; empty if none did

  uint64_t used_bytes() const { return weight_bytes + workspace_bytes + state_bytes + pool_bytes; }
};

// Chooses context, lanes, a pass's rows and the pool for a budget, in that order. Throws InputError, with the numbers,
// if the wish (or the least useful setting) does not fit.
MemoryFit fit_memory(const tf_generate_plan& needs, const CapacityOptions& wish, const Target& target,
                     uint64_t budget_bytes);

}  // namespace tf::core
