#pragma once

#include "sdk/drafters/lilicorr/lilicorr.h"

namespace tf::sdk {

// What LiLiCorr's layers leave for its corrector, a block of rows for each lane.
struct DraftBlocks {
  Rows normed;
  Rows logits;
  Rows context;  // in every row, that of its lane's last position
};

// Gives the drafts, [lanes, slots].
const int32_t* lower_corrector(Builder& build, const LiLiCorr& drafter, const PackedMatrix& embeddings,
                               const DraftBlocks& blocks);

}  // namespace tf::sdk
