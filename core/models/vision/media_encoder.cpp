#include "core/models/vision/media_encoder.h"

#include <algorithm>
#include <utility>

#include "core/device/budget.h"
#include "core/util/bytes.h"

namespace tf::core {
namespace {

uint64_t default_cache_bytes() { return std::min(4 * kGiB, available_host_bytes() / 16); }

}  // namespace

MediaEncoder::MediaEncoder(TowerJobs& jobs, VisionOptions vision, const TowerSummary& plan)
    : options(std::move(vision)),
      image_marker(plan.report.property(TF_PROPERTY_IMAGE_MARKER)),
      video_marker((plan.needs.features & TF_VISION_VIDEO) != 0 ? plan.report.property(TF_PROPERTY_VIDEO_MARKER) : ""),
      row_token(plan.needs.row_token),
      row_width(plan.needs.row_width),
      tower(jobs),
      cache(options.cache_bytes ? *options.cache_bytes : default_cache_bytes()) {}

}  // namespace tf::core
