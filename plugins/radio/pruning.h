// Efficient Video Sampling: of a clip's rows, those stay that differ most from the same place one tubelet earlier.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace tf::radio {

// Never fewer than one tubelet has.
uint32_t rows_after_pruning(uint32_t tubelets, uint32_t tubelet_rows, double rate);

// Holds all of a clip's bf16 rows until the last tubelet is there.
class Pruner {
 public:
  Pruner(uint32_t tubelets, uint32_t tubelet_rows, uint32_t row_width);

  // Where the next tubelet's rows go.
  uint16_t* next() const { return row(changes_.size()); }
  // They are written.
  void add();
  // Copies the `count` best rows out in their order, and returns how many each tubelet keeps. A tie goes to the
  // earlier row.
  std::vector<uint32_t> keep(uint32_t count, uint16_t* out) const;

 private:
  uint16_t* row(size_t index) const { return rows_.get() + index * row_width_; }

  uint32_t tubelet_rows_;
  uint32_t row_width_;
  std::unique_ptr<uint16_t[]> rows_;
  std::vector<double> changes_;  // one for each row so far
};

}  // namespace tf::radio
