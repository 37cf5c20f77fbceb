#include "core/models/latent/engine.h"

#include <utility>

#include "core/util/bytes.h"
#include "core/util/log.h"

namespace tf::core {

LatentEngine::LatentEngine(const PluginRegistry& registry, const ModelOptions& options) {
  const LatentPlan plan = plan_latent(registry, options);
  log_info("loading {} ({}) with plugin {}", plan.name, plan.family, plan.plugin->info().name);
  log_target(plan);
  if (plan.needs.precision != plan.config.precision) {
    log_info("using precision {}: {} would gain nothing on this target", plan.precision(),
             precision_name(plan.config.precision));
  }
  log_info("pictures of up to {} pixels; memory {}", plan.config.max_pixels, format_bytes(plan.device_bytes()));
  or_refuse(plan, [&] { jobs_ = std::make_unique<JobRunner<LatentInstance, LatentPlan>>(plan, options.memory_bytes); });
}

template <typename Job>
auto LatentEngine::run(CallTotals* steps, const Job& job) {
  return jobs_->run([&](LatentInstance& instance) {
    auto result = job(instance);
    if (steps != nullptr) *steps = instance.last_steps();
    return result;
  });
}

Encoded LatentEngine::encode(const EncodeJob& job, const IsCancelled& is_cancelled, CallTotals* steps) {
  return run(steps, [&](LatentInstance& instance) { return instance.encode(job, is_cancelled); });
}

Picture LatentEngine::decode(const Latent& latent, const IsCancelled& is_cancelled, CallTotals* steps) {
  return run(steps, [&](LatentInstance& instance) { return instance.decode(latent, is_cancelled); });
}

PluginUse LatentEngine::plugin_use() const {
  const LatentPlan now = plan();
  return {TF_LATENT, now.checkpoint, now.target};
}

SwapOutcome LatentEngine::swap_to(std::shared_ptr<const Plugin> plugin, bool /*is_immediate*/) {
  LatentPlan next = plan();
  next.plugin = std::move(plugin);
  ask_plugin(next);
  return jobs_->replace(next);
}

}  // namespace tf::core
