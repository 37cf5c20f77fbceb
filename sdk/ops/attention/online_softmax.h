#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

namespace tf::sdk::cpu {

// One query's softmax, which meets its keys a tile at a time. CUDA's is in online_softmax.cuh.
struct OnlineSoftmax {
  float peak = -std::numeric_limits<float>::infinity();  // the largest score, unscaled
  float total = 0;                                       // of the weights

  // Turns scores into weights, and rescales the `sums` of earlier tiles' weighted values to match. `scale` is positive.
  void weigh(std::span<float> scores, float scale, std::span<float> sums) {
    const float top = std::ranges::max(scores);
    if (top > peak) {
      const float shrink = std::exp((peak - top) * scale);
      for (float& sum : sums) sum *= shrink;
      total *= shrink;
      peak = top;
    }
    for (float& score : scores) {
      score = std::exp((score - peak) * scale);
      total += score;
    }
  }
};

}  // namespace tf::sdk::cpu
