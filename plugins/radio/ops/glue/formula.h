#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

namespace tf::radio {

enum class Activation : uint8_t { kNone, kTanhGelu, kErfGelu, kRelu2 };

namespace formula {

inline double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::kTanhGelu:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::kErfGelu:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Activation::kRelu2:
      return x < 0 ? 0 : x * x;
    default:
      return x;
  }
}

}  // namespace formula
}  // namespace tf::radio
