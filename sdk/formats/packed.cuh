// From a format to its policy; cuda/chunks.cuh says what a policy is.
#pragma once

#include "sdk/formats/cuda/floats.cuh"
#include "sdk/formats/cuda/groups.cuh"
#include "sdk/formats/cuda/integers.cuh"
#include "sdk/formats/cuda/iq2.cuh"

namespace tf::sdk::cuda {

template <Format kPacked>
inline constexpr bool kIsGrouped = is_grouped(kPacked);

template <Format kPacked>
__host__ __device__ auto policy_of() {
  if constexpr (kPacked == Format::kBF16) {
    return Bf16Weights{};
  } else if constexpr (kPacked == Format::kFP8) {
    return Fp8Weights{};
  } else if constexpr (kPacked == Format::kNVFP4) {
    return Nvfp4Weights{};
  } else if constexpr (kPacked == Format::kQ8_0) {
    return Q8Weights{};
  } else if constexpr (kPacked == Format::kIQ2_XXS) {
    return Iq2Weights{};
  } else if constexpr (kPacked == Format::kBlockFP8) {
    return BlockFp8Weights{};
  } else if constexpr (kIsGrouped<kPacked>) {
    return GroupWeights<kPacked>{};
  } else {
    return NibbleWeights<kPacked>{};
  }
}

template <Format kPacked>
using Policy = decltype(policy_of<kPacked>());

// Calls `use` with a value of the format's policy type.
template <typename Use>
void with_policy(Format format, Use use) {
  const auto among = [&]<Format... kPacked>() {
    static_cast<void>(((packed_format(format) == kPacked && (use(Policy<kPacked>{}), true)) || ...));
  };
  using enum Format;
  among.template
  operator()<kBF16, kFP8, kNVFP4, kQ8_0, kIQ2_XXS, kQ4_0, kQ5_0, kQ4_K, kQ5_K, kQ6_K, kIQ4_NL, kBlockFP8>();
  ggml::with_grouped(format, [&]<Format kGrouped>() { use(Policy<kGrouped>{}); });
}

}  // namespace tf::sdk::cuda
