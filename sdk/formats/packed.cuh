// From a format to its policy; cuda/chunks.cuh says what a policy is.
#pragma once

#include "sdk/formats/cuda/floats.cuh"
#include "sdk/formats/cuda/integers.cuh"
#include "sdk/formats/cuda/iq2.cuh"

namespace tf::sdk::cuda {

// Calls `use` with a value of the format's policy type.
template <typename Use>
void with_policy(Format format, Use use) {
  switch (packed_format(format)) {
    case Format::kQ8_0:
      return use(Q8Weights{});
    case Format::kNVFP4:
      return use(Nvfp4Weights{});
    case Format::kIQ2_XXS:
      return use(Iq2Weights{});
    case Format::kFP8:
      return use(Fp8Weights{});
    case Format::kQ4_0:
      return use(NibbleWeights<Format::kQ4_0>{});
    case Format::kQ5_0:
      return use(NibbleWeights<Format::kQ5_0>{});
    case Format::kQ4_K:
      return use(NibbleWeights<Format::kQ4_K>{});
    case Format::kQ5_K:
      return use(NibbleWeights<Format::kQ5_K>{});
    case Format::kQ6_K:
      return use(NibbleWeights<Format::kQ6_K>{});
    case Format::kIQ4_NL:
      return use(NibbleWeights<Format::kIQ4_NL>{});
    default:
      return use(Bf16Weights{});
  }
}

}  // namespace tf::sdk::cuda
