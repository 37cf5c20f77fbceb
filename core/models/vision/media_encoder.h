#pragma once

#include <cstdint>
#include <string>

#include "core/models/vision/media.h"
#include "core/models/vision/row_cache.h"
#include "core/models/vision/semaphore.h"
#include "core/models/vision/tower.h"

namespace tf::core {

// A language model's vision tower, with the cache and the limits that all its requests share. Any thread may use it,
// through a RequestMedia.
struct MediaEncoder {
  // Loads the tower, and throws what that does.
  MediaEncoder(const TowerPlan& plan, const ModelOptions& model);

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
  Semaphore picture_permits{4};  // for one decoded picture
  Semaphore clip_permits{2};     // for one request's decoded clips
};

}  // namespace tf::core
