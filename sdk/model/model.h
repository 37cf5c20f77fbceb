// A model is a list of blocks with their weights. It never asks which target it is on.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "sdk/engine/limits.h"
#include "sdk/model/blocks.h"
#include "sdk/model/drafters.h"

namespace tf::sdk {

struct Model {
  uint32_t max_context = 0;
  float norm_epsilon = 1e-5F;
  Matrix embeddings;  // [vocab, hidden]
  std::vector<Block> blocks;
  Head head;
  std::variant<std::monostate, Mtp, LiLiCorr> drafter;

  uint32_t hidden() const { return embeddings.cols; }
  uint32_t vocab() const { return head.projection.rows; }
  // 0 without a drafter.
  uint32_t max_draft_depth() const {
    if (const auto* lilicorr = std::get_if<LiLiCorr>(&drafter)) return lilicorr->slots();
    return std::holds_alternative<Mtp>(drafter) ? kMaxDraftDepth : 0;
  }
};

}  // namespace tf::sdk
