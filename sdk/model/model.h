// A model is a list of blocks with their weights. It never asks which target it is on.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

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
};

}  // namespace tf::sdk
