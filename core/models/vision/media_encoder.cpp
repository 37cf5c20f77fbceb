#include "core/models/vision/media_encoder.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/device/budget.h"
#include "core/util/bytes.h"

namespace tf::core {
namespace {

uint64_t default_cache_bytes() { return std::min(4 * kGiB, available_host_bytes() / 16); }

}  // namespace

MediaEncoder::MediaEncoder(const TowerPlan& plan, const ModelOptions& model)
    : options(model.vision),
      image_marker(plan.report.property(TF_PROPERTY_IMAGE_MARKER)),
      video_marker(plan.has(TF_VISION_VIDEO) ? plan.report.property(TF_PROPERTY_VIDEO_MARKER) : ""),
      row_token(plan.needs.row_token),
      row_width(plan.needs.row_width),
      tower(plan, model.memory_bytes),
      cache(options.cache_bytes ? *options.cache_bytes : default_cache_bytes()) {}

void MediaEncoder::check_options() const {
  constexpr PictureSize kOrdinary{512, 512};
  if (options.image_tokens == 0) return;
  naming(fmt::format("--vision-image-tokens {}", options.image_tokens),
         [&] { tower.measure(image_media(kOrdinary, options.image_tokens, nullptr)); });
}

}  // namespace tf::core
