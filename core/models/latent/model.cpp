#include "core/models/latent/model.h"

#include <utility>

#include "core/util/bytes.h"
#include "core/util/log.h"

namespace tf::core {

LatentModel::LatentModel(const PluginRegistry& registry, const ModelOptions& options)
    : fetching_(options.vision.fetching) {
  const LatentPlan plan = plan_latent(registry, options);
  name_ = plan.name;
  log_info("loading {} ({}) with plugin {}", name_, plan.family, plan.plugin->info().name);
  log_target(plan);
  if (plan.needs.precision != plan.config.precision) {
    log_info("using precision {}: {} would gain nothing on this target", plan.precision(),
             precision_name(plan.config.precision));
  }
  log_info("pictures of up to {} pixels; memory {}", plan.config.max_pixels, format_bytes(plan.device_bytes()));
  or_refuse(plan, [&] { jobs_ = std::make_unique<JobRunner<LatentInstance, LatentPlan>>(plan, options.memory_bytes); });
}

template <typename Job>
auto LatentModel::run(std::atomic<uint64_t>& count, const Job& job) {
  return jobs_->run([&](LatentInstance& instance) {
    auto result = job(instance);
    ++count;
    steps_ += instance.last_steps().calls;
    step_seconds_ += instance.last_steps().seconds;
    return result;
  });
}

Encoded LatentModel::encode(const EncodeJob& job, const IsCancelled& is_cancelled) {
  return run(encodes_, [&](LatentInstance& instance) { return instance.encode(job, is_cancelled); });
}

Picture LatentModel::decode(const Latent& latent, const IsCancelled& is_cancelled) {
  return run(decodes_, [&](LatentInstance& instance) { return instance.decode(latent, is_cancelled); });
}

PluginUse LatentModel::plugin_use() const {
  const LatentPlan now = plan();
  return {TF_LATENT, now.checkpoint, now.target};
}

SwapOutcome LatentModel::swap_to(std::shared_ptr<const Plugin> plugin) {
  LatentPlan next = plan();
  next.plugin = std::move(plugin);
  ask_plugin(next);
  return jobs_->replace(next);
}

}  // namespace tf::core
