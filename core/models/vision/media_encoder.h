#pragma once

#include <cstdint>
#include <string>

#include "core/models/vision/media.h"
#include "core/models/vision/row_cache.h"
#include "core/models/vision/semaphore.h"
#include "core/models/vision/tower_jobs.h"

namespace tf::core {

// A language model's vision tower, with the cache and the limits that all its requests share. Any thread may use it,
// through a RequestMedia.
struct MediaEncoder {
  // The tower outlives it.
  MediaEncoder(TowerJobs& jobs, const VisionOptions& vision) : MediaEncoder(jobs, vision, jobs.plan()) {}

  // Empty for a kind that the tower does not take.
  const std::string& marker(MediaKind kind) const { return kind == MediaKind::kImage ? image_marker : video_marker; }

  const VisionOptions options;
  const std::string image_marker;
  const std::string video_marker;
  const int32_t row_token;
  const uint32_t row_width;
  TowerJobs& tower;
  RowCache cache;
  Semaphore picture_permits{4};  // for one decoded picture
  Semaphore clip_permits{2};     // for one request's decoded clips

 private:
  MediaEncoder(TowerJobs& jobs, VisionOptions vision, const TowerSummary& plan);
};

}  // namespace tf::core
