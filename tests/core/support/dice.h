#pragma once

#include <cstdint>
#include <random>

namespace tf::testing {

// The same throws on every platform, which the standard distributions do not promise.
class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}
  uint32_t between(uint32_t lowest, uint32_t highest) { return lowest + random_() % (highest - lowest + 1); }
  bool one_in(uint32_t count) { return between(1, count) == 1; }

 private:
  std::mt19937_64 random_;
};

}  // namespace tf::testing
