#pragma once

#include "sdk/formats/weights.h"
#include "sdk/ops/formula.h"

namespace tf::sdk::formula {

// x: [weight.cols]. Returns [weight.rows].
inline Values linear(const Matrix& weight, View x) {
  Values out(weight.rows);
  std::vector<float> row(weight.cols);
  for (uint32_t n = 0; n < weight.rows; ++n) {
    decode_row(weight, n, row.data());
    for (size_t k = 0; k < row.size(); ++k) out[n] += row[k] * x[k];
  }
  return out;
}

}  // namespace tf::sdk::formula
