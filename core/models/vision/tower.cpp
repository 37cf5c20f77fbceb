#include "core/models/vision/tower.h"

#include <utility>

#include "core/models/plan/tower_plan.h"

namespace tf::core {
namespace {

// Requests in flight were measured and laid out by the old build.
bool can_follow(const TowerPlan& next, const TowerPlan& old) {
  const auto same = [&](const char* key) { return next.report.property(key) == old.report.property(key); };
  return (old.needs.features & ~next.needs.features) == 0 && next.needs.row_width == old.needs.row_width &&
         next.needs.row_token == old.needs.row_token && next.needs.summary_width == old.needs.summary_width &&
         same(TF_PROPERTY_IMAGE_MARKER) && same(TF_PROPERTY_VIDEO_MARKER);
}

}  // namespace

// A GPU loads each kernel at its first launch, which the first request should not wait for.
Tower::Tower(const TowerPlan& plan, std::optional<uint64_t> budget_bytes) : jobs_(plan, budget_bytes) {
  if (plan.target.is_cuda()) jobs_.run([](TowerInstance& instance) { instance.probe(); });
}

Measure Tower::measure(const tf_media& media) const {
  return jobs_.look([&](const TowerInstance& instance) { return instance.measure(media); });
}

Encoding Tower::encode(const tf_media& media, const IsCancelled& is_cancelled) {
  return jobs_.run([&](TowerInstance& instance) { return instance.encode(media, is_cancelled); });
}

Embedding Tower::embed(const tf_media& media, bool with_features, const IsCancelled& is_cancelled) {
  return jobs_.run([&](TowerInstance& instance) { return instance.embed(media, with_features, is_cancelled); });
}

PluginUse Tower::plugin_use() const {
  const TowerPlan now = plan();
  return {TF_VISION, now.checkpoint, now.target};
}

SwapOutcome Tower::swap_to(std::shared_ptr<const Plugin> plugin, bool /*is_immediate*/) {
  const TowerPlan old = plan();
  TowerPlan next = old;
  next.plugin = std::move(plugin);
  ask_plugin(next);
  if (!can_follow(next, old)) throw InputError("its tower has other widths or markers, or fewer features");
  return jobs_.replace(next);
}

}  // namespace tf::core
