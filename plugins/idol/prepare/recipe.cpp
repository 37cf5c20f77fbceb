#include "plugins/idol/prepare/recipe.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "plugins/idol/prepare/cut_out.h"
#include "sdk/base/refusal.h"

namespace tf::idol {
namespace {

using Framing = Recipe::Framing;
using sdk::refuse_call;

constexpr uint32_t kLeastSide = 64;
constexpr uint64_t kMostAspect = 8;
// In Idol they stand beside DINOv3's class token and four registers.
constexpr uint32_t kIdolZeroRows = 5;

constexpr Recipe kPlain;
constexpr Recipe kIdolRecipes[] = {
    {"idol", Framing::kCutOut, 1.2, true, kIdolZeroRows, Weights::kRounded},
    {"idol-real", Framing::kCutOut, 1.7, true, kIdolZeroRows, Weights::kRounded},
    {kPreparedRecipe, Framing::kAsItIs, 0, true, kIdolZeroRows, Weights::kRounded},
};

uint32_t side_step(const Vae& vae) { return std::max(16U, vae.patch_pixels()); }

void check_aspect(Size size) {
  const auto [shorter, longer] = std::minmax(size.width, size.height);
  if (shorter == 0 || longer > kMostAspect * shorter) {
    refuse_call("the picture is {}x{}, but one side may be at most {} times the other", size.width, size.height,
                kMostAspect);
  }
}

Size within_area(Size size, uint64_t max_pixels) {
  if (size.pixels() <= max_pixels) return size;
  const double scale = std::sqrt(static_cast<double>(max_pixels) / static_cast<double>(size.pixels()));
  return {static_cast<uint32_t>(size.width * scale), static_cast<uint32_t>(size.height * scale)};
}

Size fitted_size(Size size, const Vae& vae, uint64_t max_pixels) {
  if (std::min(size.width, size.height) < kLeastSide) {
    refuse_call("the picture is {}x{}, but each side must be at least {}", size.width, size.height, kLeastSide);
  }
  const auto [width, height] = within_area(size, max_pixels);
  return {width - width % side_step(vae), height - height % side_step(vae)};
}

}  // namespace

Weights weights_for(const Recipe& recipe, const Vae& vae) { return vae.is_bf16 ? Weights::kStored : recipe.weights; }

const Recipe& find_recipe(const char* name, const Vae& vae) {
  if (name == nullptr || *name == '\0') return kPlain;
  const Recipe* recipe = std::ranges::find(kIdolRecipes, std::string_view(name), &Recipe::name);
  if (recipe == std::end(kIdolRecipes)) {
    std::string known;
    for (const Recipe& other : kIdolRecipes) known += fmt::format("{}{}", known.empty() ? "" : ", ", other.name);
    refuse_call("there is no recipe \"{:.40}\"; there are {}", name, known);
  }
  if (!vae.takes_idol_recipes()) refuse_call("Idol's rows come from FLUX.2's VAE, and this is a {}", vae.family);
  return *recipe;
}

void check_size(Size size, const Vae& vae, uint64_t max_pixels) {
  if (size.pixels() == 0 || size.width % side_step(vae) != 0 || size.height % side_step(vae) != 0) {
    refuse_call("the picture is {}x{}, but each side must be a multiple of {}", size.width, size.height,
                side_step(vae));
  }
  if (size.pixels() > max_pixels) {
    refuse_call("the picture is too large: {}x{} is {} pixels, and memory was planned for {} (--max-pixels)",
                size.width, size.height, size.pixels(), max_pixels);
  }
}

Size prepared_size(const Recipe& recipe, Size size, const Vae& vae, uint64_t max_pixels) {
  if (recipe.framing != Framing::kAsItIs) {
    check_aspect(size);
    size = recipe.framing == Framing::kCutOut ? kIdolSize : fitted_size(size, vae, max_pixels);
  }
  check_size(size, vae, max_pixels);
  return size;
}

Bitmap prepared(const Recipe& recipe, Bitmap picture, const Vae& vae, uint64_t max_pixels) {
  const Size size = prepared_size(recipe, picture.size, vae, max_pixels);
  if (recipe.framing == Framing::kCutOut) return centred_cut_out(std::move(picture), recipe.margin);
  if (recipe.framing == Framing::kAsItIs) return over_black(std::move(picture));
  const Size scaled = within_area(picture.size, max_pixels);
  return cropped(resized(over_white(std::move(picture)), scaled), (scaled.width - size.width) / 2,
                 (scaled.height - size.height) / 2, size);
}

}  // namespace tf::idol
