#pragma once

#include <cstdint>
#include <string>

#include "sdk/model/model.h"
#include "sdk/targets/target.h"

namespace tf::sdk {

// Memory that grows with the rows that a pass may prefill.
struct Growing {
  uint64_t bytes = 0;  // for Plan::piece_rows
  uint64_t row_bytes = 0;
};

// What a model needs of a target. An instance takes exactly this, less the weights that the CPU reads in place.
struct Plan {
  Limits limits;
  uint32_t piece_rows = 0;  // the host lets a pass prefill a multiple of this, up to limits.prefill_rows
  uint32_t prefill_chunk = 1;
  uint64_t weight_bytes = 0;
  Growing workspace;
  uint64_t lane_bytes = 0;
  uint64_t token_bytes = 0;
  // Parts of those: the two buffers of packed matrices, and what lasts of the workspace.
  uint64_t packed_bytes = 0;
  uint64_t drafter_packed_bytes = 0;
  Growing lasting;
  // The ids that the host keys by. Each changes with any layout that it covers, a plugin's own blocks' included.
  std::string weights_layout;
  std::string drafter_weights_layout;
  std::string lane_layout;
  std::string snapshot_format;

  uint64_t bytes(const Growing& part, uint32_t pass_rows) const {
    return part.bytes + (pass_rows - piece_rows) * part.row_bytes;
  }
};

// Opens no device and reads no weight. Throws TF_UNSUPPORTED, by name, for whatever would not be computed.
Plan make_plan(const Model& model, const Target& target, const KernelSink& sink = {});

}  // namespace tf::sdk
