#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/media/picture.h"
#include "core/models/job_probe.h"

namespace tf::core {

struct FloatTensor {
  std::vector<uint64_t> shape;
  std::vector<float> values;  // as many as the shape says
};

static_assert(std::endian::native == std::endian::little, "floats go into files and replies as they are");

inline std::vector<float> floats_of(std::string_view bytes) {
  std::vector<float> values(bytes.size() / sizeof(float));
  std::copy_n(bytes.data(), values.size() * sizeof(float), reinterpret_cast<char*>(values.data()));
  return values;
}

using NamedTensors = std::vector<std::pair<std::string, FloatTensor>>;

// A picture as rows, and all that decoding them needs.
struct Latent {
  PictureSize size;
  std::string recipe;  // empty for the plain one
  FloatTensor rows;
};

inline constexpr uint64_t kUsualLatentSeed = 42;

struct EncodeJob {
  Picture picture;
  std::string recipe;
  // For a recipe that samples, at most one of these.
  std::optional<FloatTensor> noise;
  std::optional<uint64_t> seed;
  bool keeps_stages = false;
};

struct Encoded {
  Latent latent;
  uint32_t leading_rows = 0;
  Picture prepared;
  NamedTensors stages;
};

// How to read an EncodeJob's picture. A recipe takes it as stored, as the pipelines that recipes follow do.
inline PictureOptions picture_options_for(const std::string& recipe) {
  return {.alpha = Alpha::kKeep, .apply_orientation = recipe.empty()};
}

}  // namespace tf::core
