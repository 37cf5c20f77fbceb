#pragma once

#include "sdk/formats/weights.h"
#include "sdk/ops/formula.h"

namespace tf::sdk::formula {

// table: [vocab, hidden].
inline Values embed(const Matrix& table, uint32_t token) {
  std::vector<float> row(table.cols);
  decode_row(table, token, row.data());
  return widen(row);
}

}  // namespace tf::sdk::formula
