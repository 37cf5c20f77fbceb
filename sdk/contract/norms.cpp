#include "sdk/contract/norms.h"

#include <cmath>

namespace tf::sdk::contract {

// CPU: float64 up to the scale's rounding, then two products. CUDA: a product and three sums for 4 columns, a thread's
// chain of those, and two butterflies; then the mean and epsilon (halved by the root), rsqrtf's 2 ulp and two products.
Precision norm_precision(uint32_t terms, bool on_cuda) {
  if (!on_cuda) return {Type::kF32, static_cast<double>(terms), 3};
  return {Type::kBF16, 4 + std::ceil(terms / 1024.0) + 10, 1 + 4 + 2};
}

std::vector<Expected> normed(const formula::Values& row, double relative) {
  std::vector<Expected> expected(row.size());
  for (size_t i = 0; i < row.size(); ++i) expected[i] = {row[i], std::fabs(row[i]) / 2, relative * std::fabs(row[i])};
  return expected;
}

// Squares cannot cancel. Instead a first one of 2^20 is followed, at every power of two, by one that bf16 would drop.
void make_squares_exact(Trial& trial, Table& x, uint32_t terms, const Precision& precision) {
  std::vector<float> squares(terms);
  for (size_t i = 0; i < x.values.size(); ++i) {
    const uint32_t place = i % terms;
    x.values[i] = place == 0 ? 1024 : (place & (place - 1)) == 0 ? 63 : 0;
    squares[place] = x.values[i] * x.values[i];
  }
  trial.replay(squares, precision, [&](double sum) { return 1 / std::sqrt(sum / terms + kNormEpsilon); });
}

SumsMargin norm_margin() {
  return {3, "squares cannot cancel, so a bf16 tree loses at most a rounding a level, and the output is bf16"};
}

void add_norm_case(Cases& cases, Case entry) {
  entry.invariance = Invariance::kRound;
  entry.accum = Type::kF64;
  cases.add(Where::kCpu, entry);
  entry.accum = Type::kF32;
  entry.margin = norm_margin();
  cases.add(Where::kCuda, entry);
}

}  // namespace tf::sdk::contract
