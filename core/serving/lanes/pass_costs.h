#pragma once

#include <array>
#include <cstdint>

namespace tf::core {

// The pieces of one pass.
struct PrefillWork {
  uint32_t rows = 0;
  double keys = 0;  // that those rows attend to, together

  void add(uint32_t position, uint32_t piece_rows) {
    rows += piece_rows;
    keys += piece_rows * (position + piece_rows / 2.0);
  }
};

// What passes take on this device, fitted as they are timed. A prefill has a fixed cost, as it reads the weights, and
// one for each row, which attention makes grow with the row's position. Every estimate is 0 until a pass is timed.
class PassCosts {
 public:
  void record(const PrefillWork& work, uint32_t window_rows, double seconds);

  double fixed_seconds() const { return terms_[0]; }
  // Without the fixed cost.
  double row_seconds(const PrefillWork& work) const;
  double round_seconds(uint32_t window_rows) const;
  // By how much the last few passes with windows took longer than their estimates.
  double overrun_seconds() const { return overrun_; }

 private:
  using Vector = std::array<double, 3>;
  using Matrix = std::array<Vector, 3>;

  static Vector features(const PrefillWork& work);
  void fit();

  // The normal equations of a least-squares fit, and their solution.
  Matrix products_{};
  Vector moments_{};
  Vector terms_{};
  double overrun_ = 0;
  // The last round that ran alone.
  double round_rows_ = 1;
  double round_seconds_ = 0;
};

}  // namespace tf::core
