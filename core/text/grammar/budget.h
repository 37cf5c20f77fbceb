#pragma once

#include <cstddef>
#include <cstdint>

#include "core/util/error.h"

namespace tf::core::grammar {

inline constexpr uint32_t kUnlimited = UINT32_MAX;

// Bounds the time and the memory that compiling one schema takes. A step is worth about one small allocation.
class Budget {
 public:
  static constexpr size_t kSteps = 1'500'000;

  size_t spent() const { return kSteps - left_; }
  void spend(size_t steps) {
    if (steps > left_) throw InputError("it is too large or too intricate to enforce");
    left_ -= steps;
  }

 private:
  size_t left_ = kSteps;
};

}  // namespace tf::core::grammar
