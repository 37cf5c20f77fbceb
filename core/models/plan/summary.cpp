#include "core/models/plan/summary.h"

#include "core/checkpoint/checkpoint.h"

namespace tf::core {

std::string tower_id(const TowerPlan& plan) {
  return fmt::format("{} {} {} {}", plan.checkpoint->id(), plan.plugin->info().build_id, plan.target.name,
                     plan.target.compute_capability);
}

std::optional<DrafterSummary> summarize(const std::optional<DrafterPlan>& plan) {
  if (!plan) return std::nullopt;
  return DrafterSummary{plan->kind, plan->name, plan->max_depth};
}

TowerSummary summarize(const TowerPlan& plan) {
  return {plan.name,  plan.plugin->info().name, plan.target,   plan.checkpoint->id(), plan.report,
          plan.needs, plan.device_bytes(),      tower_id(plan)};
}

LanguageSummary summarize(const ModelPlan& plan) {
  return {plan.name,
          plan.plugin->info().name,
          plan.target,
          plan.checkpoint->id(),
          plan.family,
          plan.report,
          plan.needs,
          plan.fit,
          plan.fit.used_bytes() + plan.tower_bytes(),
          summarize(plan.drafter),
          std::nullopt,
          plan.no_vision_reason};
}

LatentSummary summarize(const LatentPlan& plan) {
  return {plan.name,          plan.plugin->info().name, plan.target, plan.checkpoint->id(),
          plan.family,        plan.precision(),         plan.config, plan.needs,
          plan.device_bytes()};
}

}  // namespace tf::core
