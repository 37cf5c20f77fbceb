// For kernels that take a lane's rows together. In their cases each of a shape's rows is a whole lane's.
#pragma once

#include <utility>
#include <vector>

#include "sdk/contract/streams.h"
#include "sdk/contract/trial.h"
#include "sdk/drafters/lilicorr/node_grid.h"

namespace tf::sdk::contract {

// In the corrector's cases a shape's variant gives its grid: 78 is 7 slots of 8 candidates.
inline NodeGrid grid_of(const Trial& trial) { return {trial.shape().variant / 10, trial.shape().variant % 10}; }

// The same values, as so many rows.
inline Table reshaped(Table table, uint32_t rows) {
  table.width = static_cast<uint32_t>(table.values.size() / rows);
  table.rows = rows;
  return table;
}

// Trial::rows with `lane_rows` rows for each lane.
inline Table rows_of_lanes(const Trial& trial, std::string_view name, uint32_t lane_rows, uint32_t width, float size,
                           bool planted = false) {
  Table table = trial.rows(name, lane_rows * width, -size, size);
  if (planted) trial.plant(table);
  return reshaped(std::move(table), trial.shape().rows * lane_rows);
}

inline std::vector<Window> windows_of_lanes(const Trial& trial, uint32_t lane_rows) {
  std::vector<Window> all = windows(trial, 1);
  for (Window& window : all) {
    window.first_row *= lane_rows;
    window.rows = lane_rows;
  }
  return all;
}

// Trial::check, where formula(row) gives a row of `got`.
template <typename Formula>
void check_lanes(Trial& trial, const Tensor& got, const Output& output, const Formula& formula) {
  const uint32_t lane_rows = got.rows / trial.shape().rows;
  trial.check(reshaped(trial.read(got), trial.shape().rows), output,
              [lane_rows, width = got.width, rows = row_by_row(formula)](uint32_t lane, uint32_t column) {
                return rows(lane * lane_rows + column / width, column % width);
              });
}

}  // namespace tf::sdk::contract
