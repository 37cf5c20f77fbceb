#include "core/models/vision/image_embedder.h"

#include "core/models/vision/media.h"

namespace tf::core {

Measure ImageEmbedder::measure(std::string_view file) const {
  return tower_.measure(image_media(read_picture_size(file), options_.image_tokens, nullptr));
}

Embedding ImageEmbedder::embed(std::string_view file, bool with_features, const IsCancelled& is_cancelled) const {
  const Semaphore::Permit permit = picture_permits_.acquire(is_cancelled);
  const Picture picture = decode_picture(file);
  const uint8_t* pixels = picture.pixels.data();
  return tower_.embed(image_media(picture.size, options_.image_tokens, &pixels), with_features, is_cancelled);
}

}  // namespace tf::core
