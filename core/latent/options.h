#pragma once

#include <cstdint>
#include <optional>

namespace tf::core {

inline constexpr uint64_t kLeastLatentPixels = uint64_t{64} * 64;
inline constexpr uint64_t kUsualLatentPixels = uint64_t{1024} * 1024;

struct LatentOptions {
  uint32_t precision = 0;              // --precision, as a TF_PRECISION_*
  std::optional<uint64_t> max_pixels;  // --max-pixels; by default kUsualLatentPixels
  bool encodes = true;
  bool decodes = true;
};

}  // namespace tf::core
