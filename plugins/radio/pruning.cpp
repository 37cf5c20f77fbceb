#include "plugins/radio/pruning.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sdk/formats/floats.h"

namespace tf::radio {
namespace {

constexpr double kFirstTubeletChange = 255;  // above any other, so that all of it stays

// 1 less the cosine. A row of zeros, or one that is not finite, is like nothing else.
double change(const uint16_t* before, const uint16_t* after, uint32_t width) {
  double product = 0;
  double before_squares = 0;
  double after_squares = 0;
  for (uint32_t i = 0; i < width; ++i) {
    const double old_value = sdk::bf16_to_float(before[i]);
    const double new_value = sdk::bf16_to_float(after[i]);
    product += old_value * new_value;
    before_squares += old_value * old_value;
    after_squares += new_value * new_value;
  }
  const double cosine = product / std::sqrt(before_squares * after_squares);
  return std::isfinite(cosine) ? 1 - cosine : 1;
}

}  // namespace

uint32_t rows_after_pruning(uint32_t tubelets, uint32_t tubelet_rows, double rate) {
  return std::max(tubelet_rows, static_cast<uint32_t>(static_cast<double>(tubelets) * tubelet_rows * (1 - rate)));
}

Pruner::Pruner(uint32_t tubelets, uint32_t tubelet_rows, uint32_t row_width)
    : tubelet_rows_(tubelet_rows),
      row_width_(row_width),
      rows_(std::make_unique_for_overwrite<uint16_t[]>(size_t{tubelets} * tubelet_rows * row_width)) {}

void Pruner::add() {
  const size_t first = changes_.size();
  for (size_t index = first; index < first + tubelet_rows_; ++index) {
    changes_.push_back(first == 0 ? kFirstTubeletChange : change(row(index - tubelet_rows_), row(index), row_width_));
  }
}

std::vector<uint32_t> Pruner::keep(uint32_t count, uint16_t* out) const {
  std::vector<uint32_t> kept(changes_.size());
  std::iota(kept.begin(), kept.end(), 0);
  std::ranges::stable_sort(kept, [&](uint32_t a, uint32_t b) { return changes_[a] > changes_[b]; });
  kept.resize(count);
  std::ranges::sort(kept);

  std::vector<uint32_t> runs(changes_.size() / tubelet_rows_);
  for (const uint32_t index : kept) {
    out = std::copy_n(row(index), row_width_, out);
    ++runs[index / tubelet_rows_];
  }
  return runs;
}

}  // namespace tf::radio
