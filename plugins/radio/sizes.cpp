// The order of the operations on doubles is the processor's, and decides some roundings.
#include "plugins/radio/sizes.h"

#include <algorithm>
#include <cmath>

#include "sdk/base/refusal.h"

namespace tf::radio {
namespace {

uint32_t nearest(double value) { return std::max(1U, static_cast<uint32_t>(std::nearbyint(value))); }

// pixels / patch_side + 0.5, rounded with ties to even.
uint32_t covering_patches(uint32_t pixels, uint32_t patch_side) {
  const uint32_t whole = pixels / patch_side;
  return pixels % patch_side != 0 || whole % 2 != 0 ? whole + 1 : whole;
}

uint32_t lowered_to_even(uint32_t side) { return std::max(2U, side - side % 2); }

uint32_t made_even(uint32_t side, uint32_t other, uint64_t budget) {
  return side % 2 != 0 && (uint64_t{side} + 1) * other <= budget ? side + 1 : lowered_to_even(side);
}

// Takes `step` off whichever side is long for the picture's shape until the grid fits. The budget is at least step^2.
Grid trimmed(Grid grid, uint32_t width, uint32_t height, uint64_t budget, uint32_t step) {
  while (grid.count() > budget) {
    const bool too_wide = uint64_t{grid.width} * height >= uint64_t{grid.height} * width;
    (grid.height == step || (too_wide && grid.width > step) ? grid.width : grid.height) -= step;
  }
  return grid;
}

[[noreturn]] void refuse_sliver(const char* what, uint32_t width, uint32_t height, Grid grid, uint64_t budget) {
  sdk::refuse_call("{} of {}x{} pixels is too thin: it would be {}x{} patches, and must have from 4 to {}", what, width,
                   height, grid.width, grid.height, budget);
}

}  // namespace

Grid image_grid(const SizeRule& rule, uint32_t width, uint32_t height, uint32_t max_rows) {
  const uint64_t cap = max_rows != 0 ? uint64_t{max_rows} * kPatchesPerRow : rule.max_patches;
  const uint64_t budget = std::min<uint64_t>(rule.max_patches, cap);
  Grid grid{covering_patches(width, rule.patch_side), covering_patches(height, rule.patch_side)};
  const double shrink = std::min(std::sqrt(static_cast<double>(budget) / static_cast<double>(grid.count())), 1.0);
  grid = {static_cast<uint32_t>(shrink * grid.width), static_cast<uint32_t>(shrink * grid.height)};
  if (grid.count() == 0) refuse_sliver("a picture", width, height, grid, budget);
  if (budget > rule.min_patches && grid.count() < rule.min_patches) {
    const double grow = std::sqrt(rule.min_patches / static_cast<double>(grid.count()));
    grid = {static_cast<uint32_t>(std::ceil(grow * grid.width)), static_cast<uint32_t>(std::ceil(grow * grid.height))};
  }
  grid.height = made_even(grid.height, grid.width, budget);
  grid.width = made_even(grid.width, grid.height, budget);
  if (grid.count() > rule.max_patches && std::min(grid.width, grid.height) == 2) {
    refuse_sliver("a picture", width, height, grid, rule.max_patches);
  }
  // Growing can overshoot a budget that is just above the minimum.
  return trimmed(grid, width, height, budget, 2);
}

Grid video_grid(const SizeRule& rule, uint32_t width, uint32_t height) {
  if (!rule.video_keeps_aspect) {
    const uint32_t side = lowered_to_even(static_cast<uint32_t>(std::sqrt(rule.video_patches)));
    return {side, side};
  }
  const double aspect = static_cast<double>(width) / height;
  const Grid near{nearest(std::sqrt(rule.video_patches * aspect)), nearest(std::sqrt(rule.video_patches / aspect))};
  Grid grid{near.width + near.width % 2, near.height + near.height % 2};
  if (grid.count() > rule.video_patches) grid = {lowered_to_even(near.width), lowered_to_even(near.height)};
  if (grid.count() > rule.max_video_patches()) refuse_sliver("a clip", width, height, grid, rule.max_video_patches());
  return grid;
}

Grid embedding_grid(const SizeRule& rule, uint32_t width, uint32_t height, uint32_t max_patches) {
  const double across = static_cast<double>(width) / rule.patch_side;
  const double down = static_cast<double>(height) / rule.patch_side;
  const double shrink = std::min(rule.max_grid_side / std::max(across, down), 1.0);
  const Grid grid{nearest(shrink * across), nearest(shrink * down)};
  return max_patches != 0 ? trimmed(grid, width, height, max_patches, 1) : grid;
}

}  // namespace tf::radio
