#include "core/models/vision/image_embedder.h"

#include "core/models/plan/tower_plan.h"
#include "core/models/vision/media.h"
#include "core/util/log.h"

namespace tf::core {

ImageEmbedder::ImageEmbedder(const PluginRegistry& registry, const ModelOptions& options) : options_(options.vision) {
  const TowerPlan plan = plan_embedder(registry, options);
  name_ = plan.name;
  log_info("loading {} with plugin {}", name_, plan.plugin->info().name);
  log_target(plan);
  or_refuse(plan, [&] { tower_ = std::make_unique<Tower>(plan, options.memory_bytes); });
}

Measure ImageEmbedder::measure(std::string_view file) const {
  return tower_->measure(image_media(read_picture_size(file), options_.image_tokens, nullptr));
}

Embedding ImageEmbedder::embed(std::string_view file, bool with_features, const IsCancelled& is_cancelled) const {
  const Semaphore::Permit permit = picture_permits_.acquire(is_cancelled);
  const Picture picture = decode_picture(file);
  const uint8_t* pixels = picture.pixels.data();
  return tower_->embed(image_media(picture.size, options_.image_tokens, &pixels), with_features, is_cancelled);
}

}  // namespace tf::core
