#include "core/vision/tower.h"

#include <utility>

namespace tf::core {

Tower::Tower(TowerPlan plan, std::optional<uint64_t> budget_bytes) {
  between_jobs([&] { instance_ = std::make_unique<TowerInstance>(std::move(plan), budget_bytes); });
}

Tower::~Tower() {
  between_jobs([this] { instance_.reset(); });
}

TowerPlan Tower::plan() const {
  const std::lock_guard lock(mutex_);
  return instance_->plan();
}

std::string Tower::id() const {
  const std::lock_guard lock(mutex_);
  return instance_->id();
}

Measure Tower::measure(const tf_media& media) const {
  const std::lock_guard lock(mutex_);
  return instance_->measure(media);
}

Encoding Tower::encode(const tf_media& media, const IsCancelled& is_cancelled) {
  Encoding encoding = thread_.call([&] { return instance_->encode(media, is_cancelled); });
  ++runs_;
  return encoding;
}

Embedding Tower::embed(const tf_media& media, bool with_features, const IsCancelled& is_cancelled) {
  Embedding embedding = thread_.call([&] { return instance_->embed(media, with_features, is_cancelled); });
  ++runs_;
  return embedding;
}

std::unique_ptr<TowerInstance> Tower::exchange(std::unique_ptr<TowerInstance> next) {
  const std::lock_guard lock(mutex_);
  return std::exchange(instance_, std::move(next));
}

}  // namespace tf::core
