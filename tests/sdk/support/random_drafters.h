#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "tests/sdk/support/random_model.h"

namespace tf::sdk::test {

enum class DrafterKind : uint8_t {
  kNone,
  kMtp,
  kLiLiCorr,     // as Bolt's: sinks, the model's head, 7 slots of 8 candidates; a window shorter than a page
  kOddLiLiCorr,  // as Super's: no sinks, a head of its own; odd sizes, and a window of over two pages
};

inline constexpr std::array kAllDrafterKinds = {DrafterKind::kNone, DrafterKind::kMtp, DrafterKind::kLiLiCorr,
                                                DrafterKind::kOddLiLiCorr};
inline constexpr auto kDrafterKinds = std::span(kAllDrafterKinds).subspan<1>();

const char* name_of(DrafterKind kind);

// The model itself is the same whatever the kind.
Model random_model(RandomWeights& random, const ModelShape& shape, DrafterKind kind);

}  // namespace tf::sdk::test
