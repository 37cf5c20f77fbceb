// The grid of patches that a picture of a given size is resized to. Each rule refuses, as TF_BAD_ARGUMENT, a shape
// that it cannot fit.
#pragma once

#include <cstdint>

#include "plugins/radio/target.h"

namespace tf::radio {

// The defaults are Super VL's and Bolt's.
struct SizeRule {
  uint32_t patch_side = 16;
  uint32_t min_patches = 1024;
  uint32_t max_patches = 13312;
  uint32_t video_patches = 1024;  // what a frame aims at; rounding may add to it
  bool video_keeps_aspect = true;
  uint32_t max_grid_side = 0;  // of an embedding model

  uint32_t max_video_patches() const { return 4 * video_patches; }
};

// For a language model, as the checkpoint's processor has it. `max_rows`, unless 0, caps the projected rows.
Grid image_grid(const SizeRule& rule, uint32_t width, uint32_t height, uint32_t max_rows);
Grid video_grid(const SizeRule& rule, uint32_t width, uint32_t height);

// For an embedding model: the nearest grid, shrunk if a side is too long. `max_patches`, unless 0, caps it.
Grid embedding_grid(const SizeRule& rule, uint32_t width, uint32_t height, uint32_t max_patches);

}  // namespace tf::radio
