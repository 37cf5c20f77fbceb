#include "core/serving/lanes/pass_costs.h"

#include <algorithm>
#include <cmath>

namespace tf::core {
namespace {

constexpr double kRowUnit = 1024;
// Until passes show otherwise, a row at this position costs twice what the first does, and nothing is fixed. The
// weights are in passes.
constexpr double kDoublingPosition = 32768;
constexpr double kAttentionPriorWeight = 0.05;
constexpr double kFixedPriorWeight = 0.02;
constexpr double kPinningWeight = 1e9;
// Long, since passes that are cut to one duration say nothing of which part is fixed.
constexpr double kMemory = 0.995;
constexpr double kOverrunMemory = 0.7;
constexpr double kSurpriseSeconds = 0.03;

template <typename Matrix>
double determinant(const Matrix& m) {
  return m[0][0] * (m[1][1] * m[2][2] - m[1][2] * m[2][1]) - m[0][1] * (m[1][0] * m[2][2] - m[1][2] * m[2][0]) +
         m[0][2] * (m[1][0] * m[2][1] - m[1][1] * m[2][0]);
}

// Cramer's rule, for a symmetric matrix.
template <typename Matrix, typename Vector>
Vector solve(const Matrix& matrix, const Vector& right) {
  Vector solution{};
  for (size_t i = 0; i < solution.size(); ++i) {
    Matrix replaced = matrix;
    replaced[i] = right;
    solution[i] = determinant(replaced) / determinant(matrix);
  }
  return solution;
}

}  // namespace

PassCosts::Vector PassCosts::features(const PrefillWork& work) {
  return {1, work.rows / kRowUnit, work.keys / kRowUnit / kDoublingPosition};
}

double PassCosts::row_seconds(const PrefillWork& work) const {
  const Vector x = features(work);
  return terms_[1] * x[1] + terms_[2] * x[2];
}

// More rows share more of the weights that they read.
double PassCosts::round_seconds(uint32_t window_rows) const {
  return round_seconds_ * std::sqrt(window_rows / round_rows_);
}

void PassCosts::record(const PrefillWork& work, uint32_t window_rows, double seconds) {
  if (work.rows == 0) {
    round_rows_ = window_rows;
    round_seconds_ = seconds;
    return;
  }
  seconds = std::max(seconds - round_seconds(window_rows), seconds / 4);
  const double expected = fixed_seconds() + row_seconds(work);
  if (expected > 0) {
    seconds = std::min(seconds, 1.5 * expected + kSurpriseSeconds);  // a stall says little about the next pass
    if (window_rows > 0) overrun_ = std::max(seconds - expected, kOverrunMemory * overrun_);
  }
  // A fit that is far too high, as after a pass that warmed something up, stops the passes that would correct it.
  const double memory = expected > 2 * seconds + kSurpriseSeconds ? 0 : kMemory;
  const Vector x = features(work);
  for (size_t i = 0; i < x.size(); ++i) {
    moments_[i] = memory * moments_[i] + x[i] * seconds;
    for (size_t j = 0; j < x.size(); ++j) products_[i][j] = memory * products_[i][j] + x[i] * x[j];
  }
  fit();
}

void PassCosts::fit() {
  Matrix matrix = products_;
  matrix[0][0] += kFixedPriorWeight;
  for (const size_t i : {1, 2}) {
    for (const size_t j : {1, 2}) matrix[i][j] += i == j ? kAttentionPriorWeight : -kAttentionPriorWeight;
  }
  terms_ = solve(matrix, moments_);
  // No cost is negative, and rows are never free.
  if (terms_[0] < 0 || terms_[1] <= 0) matrix[0][0] += kPinningWeight;
  terms_ = solve(matrix, moments_);
  if (terms_[2] < 0 || terms_[1] <= 0) matrix[2][2] += kPinningWeight;
  terms_ = solve(matrix, moments_);
  for (double& term : terms_) term = std::max(0.0, term);
}

}  // namespace tf::core
