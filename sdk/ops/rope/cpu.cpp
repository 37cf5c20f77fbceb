#include "sdk/ops/rope/cpu.h"

#include <cmath>

namespace tf::sdk::cpu {

void rope(std::span<float> x, std::span<const float> frequencies, uint32_t position) {
  const size_t half = frequencies.size();
  for (size_t i = 0; i < half; ++i) {
    // In fp32, a late position's angle would be off by a hundredth of a radian.
    const double angle = static_cast<double>(position) * frequencies[i];
    const auto cosine = static_cast<float>(std::cos(angle));
    const auto sine = static_cast<float>(std::sin(angle));
    for (size_t at = i; at < x.size(); at += 2 * half) {
      const float first = x[at];
      const float second = x[at + half];
      x[at] = first * cosine - second * sine;
      x[at + half] = first * sine + second * cosine;
    }
  }
}

}  // namespace tf::sdk::cpu
