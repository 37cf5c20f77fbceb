#pragma once

#include <cstdint>

#include "sdk/targets/cpu/mixer.h"

namespace tf::sdk::cpu {

// What LiLiCorr's pass leaves for its corrector, a block of rows for each proposal.
struct DraftBlocks {
  Rows normed;   // [rows, hidden]
  Rows logits;   // [rows, vocab]
  Rows context;  // [rows, hidden]: in every row, that of its lane's last position
};

// Fills the proposals' drafts.
void correct(const Model& model, const Pass& proposals, const DraftBlocks& blocks, const TraceSink& trace);
uint64_t corrector_scratch_bytes(const LiLiCorr& drafter);

}  // namespace tf::sdk::cpu
