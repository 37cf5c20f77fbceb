#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <random>
#include <vector>

#include "sdk/formats/weights.h"

namespace tf::sdk::test {

// Seeded weights in any format, which live as long as it does. All lie at odd addresses, as a checkpoint's may.
class RandomWeights {
 public:
  explicit RandomWeights(uint32_t seed) : random_(seed) {}

  // Values of about 1 / sqrt(cols), so that a product keeps its input's size.
  Matrix matrix(Format format, uint32_t rows, uint32_t cols);
  Vector vector(uint32_t size, float low, float high, Format format = Format::kBF16);

  std::vector<float> floats(size_t count, float low = -1, float high = 1);
  std::vector<int32_t> tokens(size_t count, uint32_t vocab);
  // From `low` through `high`.
  uint32_t between(uint32_t low, uint32_t high) { return low + random_() % (high - low + 1); }

 private:
  float uniform(float low, float high);
  std::byte* noise(size_t bytes);
  std::byte* plain(Format format, size_t count, float low, float high);

  std::mt19937 random_;
  std::deque<std::vector<std::byte>> storage_;
};

}  // namespace tf::sdk::test
