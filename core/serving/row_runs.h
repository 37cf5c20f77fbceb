#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/util/shared_bytes.h"

namespace tf::core {

// Consecutive positions of a prompt that are read as a tower's rows. Their tokens only hold the places.
struct RowRun {
  uint32_t position = 0;
  uint32_t count = 0;
  uint32_t width = 0;
  std::shared_ptr<const SharedBytes> values;  // a picture's or a clip's bf16 [rows, width]
  uint32_t first_row = 0;                     // of those
  std::string identity;                       // equal only for equal values

  uint32_t end() const { return position + count; }
  const uint16_t* row(uint32_t index) const {
    return reinterpret_cast<const uint16_t*>(values->view().data()) + size_t{first_row + index} * width;
  }
};
using RowRuns = std::vector<RowRun>;  // ascending and disjoint

// tf_piece.embeddings for `count` positions from `first`. Empty if none of them is a row.
std::vector<const uint16_t*> piece_embeddings(const RowRuns& runs, uint32_t first, uint32_t count);

// Forgets the rows at `position` and later.
void cut_runs(RowRuns& runs, uint32_t position);

}  // namespace tf::core
