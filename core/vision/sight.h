#pragma once

#include <cstdint>
#include <string>

#include "core/vision/media.h"
#include "core/vision/options.h"
#include "core/vision/places.h"
#include "core/vision/row_cache.h"
#include "core/vision/tower.h"

namespace tf::core {

// What a language model sees with, and what all its requests share. Any thread may use it; see Viewing.
struct Sight {
  // Loads the tower, and throws what that does.
  Sight(const TowerPlan& plan, const ModelOptions& model);

  // Throws InputError if the options would have every picture refused.
  void check_options() const;
  // Empty for a kind that the tower does not take.
  const std::string& marker(MediaKind kind) const { return kind == MediaKind::kImage ? image_marker : video_marker; }

  const VisionOptions options;
  const std::string image_marker;
  const std::string video_marker;
  const int32_t row_token;
  const uint32_t row_width;
  Tower tower;
  RowCache cache;
  Places picture_places{4};  // for one decoded picture
  Places clip_places{2};     // for one request's decoded clips
};

}  // namespace tf::core
