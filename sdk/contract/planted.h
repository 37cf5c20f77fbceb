// A small product kernel with a flaw to order, on both targets, for the controls.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "sdk/base/host_device.h"

namespace tf::sdk::contract {

class Trial;

enum class Flaw : uint8_t {
  kNone,
  kSwallowsNan,    // gives the largest term, by fmax
  kAtomicAdds,     // terms are added as they arrive
  kWritesInput,    // leaves its sum in its input
  kOverruns,       // writes one output too many
  kDropsLast,      // loses the last term of a partial tile
  kSkipsRounding,  // does not round the weights to bf16
  kHalfSums,       // accumulates in bf16
  kSplitsByRows,   // cuts the columns in four when there are few rows
};

inline constexpr uint32_t kPlantedTile = 32;

// y[rows, n] = x[rows, k] * bf16(weights[n, k])^T.
struct PlantedProduct {
  Flaw flaw;
  uint32_t rows;
  uint32_t n;
  uint32_t k;
  float* x;
  const float* weights;
  float* y;
  uint32_t first_arrival;  // for kAtomicAdds: a scheduler's whim, made certain

  TF_HOST_DEVICE static float to_bf16(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof(bits));
    bits = (bits + 0x7FFFU + (bits >> 16 & 1U)) & 0xFFFF0000U;
    memcpy(&value, &bits, sizeof(bits));
    return value;
  }

  TF_HOST_DEVICE float term(uint32_t output, uint32_t index) const {
    if (flaw == Flaw::kAtomicAdds) index = (index + first_arrival) % k;
    const float weight = weights[output % n * k + index];
    return x[output / n * k + index] * (flaw == Flaw::kSkipsRounding ? weight : to_bf16(weight));
  }

  TF_HOST_DEVICE float reduce(uint32_t output, uint32_t begin, uint32_t end) const {
    float sum = flaw == Flaw::kSwallowsNan ? -INFINITY : 0;
    for (uint32_t i = begin; i < end; ++i) {
      sum = flaw == Flaw::kSwallowsNan ? fmaxf(sum, term(output, i)) : sum + term(output, i);
      if (flaw == Flaw::kHalfSums) sum = to_bf16(sum);
    }
    return sum;
  }

  TF_HOST_DEVICE void compute(uint32_t output) const {
    const uint32_t terms = flaw == Flaw::kDropsLast && k % kPlantedTile != 0 ? k - 1 : k;
    const uint32_t splits = flaw == Flaw::kSplitsByRows && rows <= 8 ? 4 : 1;
    float sum = 0;
    for (uint32_t i = 0; i < splits; ++i) sum += reduce(output, terms * i / splits, terms * (i + 1) / splits);
    y[output] = sum;
    if (flaw == Flaw::kOverruns && output + 1 == rows * n) y[output + 1] = sum;
    // Its case has one output a row, and a last weight of zero: only the input shows this.
    if (flaw == Flaw::kWritesInput) x[output * k + k - 1] = sum;
  }
};

void launch_planted(const Trial& trial, const PlantedProduct& product);

}  // namespace tf::sdk::contract
