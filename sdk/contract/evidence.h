// What the trials of one gate have found.
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

#include "sdk/contract/table.h"

namespace tf::sdk::contract {

struct Evidence {
  uint32_t launches = 0;
  uint64_t compared = 0;
  uint64_t non_finite = 0;  // of those compared, in the reference
  bool planted = false;
  bool sampled = false;
  double worst_ratio = 0;  // of error to bound
  // The sums gate: error over bound at the worst output, for f16 and bf16 in each of three orders.
  std::array<double, 6> misses{};
  // The rows gate: each output that has the shape's rows.
  std::vector<Table> outputs;
};

inline std::string number(double value, int digits = 3) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.*g", digits, value);
  return text.data();
}

}  // namespace tf::sdk::contract
