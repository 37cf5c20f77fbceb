// The ways from a picture to what the encoder takes. A size or a name that will not do is refused as TF_BAD_ARGUMENT.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "plugins/idol/prepare/bitmap.h"
#include "plugins/idol/vae.h"

namespace tf::idol {

inline constexpr char kPreparedRecipe[] = "idol-prepared";

struct Recipe {
  enum class Framing : uint8_t {
    kFitted,  // FLUX.2's: scaled down to the largest area, then cropped about the middle
    kCutOut,
    kAsItIs,
  };

  std::string_view name;
  Framing framing = Framing::kFitted;
  double margin = 0;
  bool samples = false;
  uint32_t zero_rows = 0;
  Weights weights = Weights::kStored;
};

// A null or empty name means the plain one.
const Recipe& find_recipe(const char* name, const Vae& vae);
// One of vae.weight_sets().
Weights weights_for(const Recipe& recipe, const Vae& vae);

// Refuses a size that the VAE cannot take as it is.
void check_size(Size size, const Vae& vae, uint64_t max_pixels);
Size prepared_size(const Recipe& recipe, Size size, const Vae& vae, uint64_t max_pixels);
// RGB, of prepared_size.
Bitmap prepared(const Recipe& recipe, Bitmap picture, const Vae& vae, uint64_t max_pixels);

}  // namespace tf::idol
