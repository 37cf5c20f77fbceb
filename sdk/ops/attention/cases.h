// What the cases of attention kernels share. Their keys and values are at most 1 in size.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "sdk/contract/formula.h"
#include "sdk/contract/sums.h"

namespace tf::sdk::contract {

// Columns [first, first + count) of `rows`, back to back.
inline formula::Values part_of(const Table& table, cpu::Range rows, size_t first, size_t count) {
  formula::Values part;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    part.insert(part.end(), &table[row][first], &table[row][first] + count);
  }
  return part;
}

// No scaled score's terms add up to more.
inline double score_size(formula::View query) {
  double size = 0;
  for (const double value : query) size += std::fabs(value);
  return size / std::sqrt(static_cast<double>(query.size()));
}

// Appends attend(values), where each weight may be off by `weight_error` of itself.
template <typename Attend>
void expect_weighed(std::vector<Expected>& expected, formula::Values values, double weight_error,
                    const Attend& attend) {
  const formula::Values wanted = attend(values);
  for (double& value : values) value = std::fabs(value);
  const formula::Values sizes = attend(values);
  for (size_t i = 0; i < wanted.size(); ++i) expected.push_back({wanted[i], sizes[i], weight_error * sizes[i]});
}

// For the sums gate, where every weight is 1: the columns from `first` on cancel over `rows`.
inline void make_columns_cancel(Trial& trial, Table& table, cpu::Range rows, size_t first, const Precision& precision,
                                float largest) {
  constexpr uint32_t kPatterns = 6;
  const std::vector<float> ones(rows.end - rows.begin, 1);
  for (uint32_t pattern = 0; pattern < kPatterns; ++pattern) {
    const std::vector<float> terms = exact_dot(trial, ones, pattern, precision, largest);
    for (size_t row = rows.begin; row < rows.end; ++row) {
      for (size_t i = first + pattern; i < table.width; i += kPatterns) table[row][i] = terms[row - rows.begin];
    }
  }
}

}  // namespace tf::sdk::contract
