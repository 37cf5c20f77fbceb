#include "core/vision/image_embedder.h"

#include "core/checkpoint/checkpoint.h"
#include "core/lanes/generator.h"
#include "core/log.h"
#include "core/model/tower_plan.h"
#include "core/vision/media.h"

namespace tf::core {

ImageEmbedder::ImageEmbedder(const PluginRegistry& registry, const ModelOptions& options) : options_(options.vision) {
  const TowerPlan plan = plan_embedder(registry, options);
  const std::string& plugin = plan.plugin->info().name;
  name_ = options.name.empty() ? plan.checkpoint->name() : options.name;
  log_info("loading {} with plugin {}", name_, plugin);
  log_info("target {}, {}: {}", plan.target.name, plan.target.description, plan.target.reason);
  try {
    tower_ = std::make_unique<Tower>(plan, options.memory_bytes);
  } catch (const PluginError& error) {
    throw InputError(fmt::format("plugin {} cannot load {}: {}", plugin, options.path.string(), error.what()));
  }
}

Measure ImageEmbedder::measure(std::string_view file) const {
  return tower_->measure(image_media(read_picture_size(file), options_.image_tokens, nullptr));
}

Embedding ImageEmbedder::embed(std::string_view file, bool with_features, const IsCancelled& is_cancelled) const {
  const Places::Place place = picture_places_.take(is_cancelled);
  const Picture picture = decode_picture(file);
  const uint8_t* pixels = picture.pixels.data();
  return tower_->embed(image_media(picture.size, options_.image_tokens, &pixels), with_features, is_cancelled);
}

}  // namespace tf::core
