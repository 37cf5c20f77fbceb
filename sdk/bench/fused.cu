#include "sdk/bench/random_blocks.h"
#include "sdk/fused/kernel.cuh"

namespace tf::sdk::bench {

fused::Tuning fused_tuning() {
  using enum Format;
  return fused::tuning_for<kNVFP4, kIQ2_XXS, kQ8_0, kBF16, kFP8>();
}

}  // namespace tf::sdk::bench
