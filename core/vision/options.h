#pragma once

#include <cstdint>
#include <optional>

#include "core/media/fetch.h"

namespace tf::core {

struct VisionOptions {
  bool enabled = true;                   // --no-vision
  uint32_t max_images = 64;              // --vision-max-images, in one request
  uint32_t max_videos = 8;               // --vision-max-videos
  uint32_t image_tokens = 0;             // --vision-image-tokens, for each picture; 0: the model's own limit
  double pruning_rate = 0;               // --video-pruning-rate
  std::optional<FetchOptions> fetching;  // --vision-urls
  std::optional<uint64_t> cache_bytes;   // --vision-cache-gib; by default from what is free
};

}  // namespace tf::core
