#include "core/models/plan/plugin_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/checkpoint/checkpoint.h"
#include "core/models/plan/report_collector.h"
#include "core/plugins/kernels/records.h"
#include "core/util/abi_error.h"
#include "core/util/log.h"

namespace tf::core {

InputError PluginPlan::refusal(const std::string& reason) const {
  return InputError(
      fmt::format("plugin {} cannot load {}: {}", plugin->info().name, checkpoint->path().string(), reason));
}

PluginPlan start_plan(const PluginRegistry& registry, const ModelOptions& options, const char* capability) {
  const Target target = choose_target(options.target, options.threads);
  const auto checkpoint = std::make_shared<const Checkpoint>(options.path);
  return {checkpoint, registry.choose(checkpoint->abi(), capability, options.engine), target,
          options.name.empty() ? checkpoint->name() : options.name};
}

PlanReport call_plan(const PluginPlan& plan, const PlanCall& call, const Checkpoint* drafter) {
  if (const auto why = missing_image(*plan.plugin, plan.target.compute_capability))
    throw PluginError(TF_UNSUPPORTED, *why);
  const tf_target target = plan.target.abi();
  ReportCollector collector;
  AbiError error;
  const tf_status status = call(&plan.checkpoint->abi(), &target, &collector.abi(), error.get());
  if (status != TF_OK) throw PluginError(status, error.text());
  return collector.result(*plan.checkpoint, drafter);
}

void fill_report(PluginPlan& plan, const PlanCall& call) {
  plan.report = call_plan(plan, call);
  plan.family = plan.report.property(TF_PROPERTY_FAMILY);
  if (plan.family.empty()) plan.family = plan.plugin->info().name;
}

uint64_t memory_budget(const PluginPlan& plan, const ModelOptions& options) {
  return options.memory_bytes ? *options.memory_bytes : expected_budget(plan.target);
}

void warn_of_unclaimed(const PluginPlan& plan) {
  constexpr ptrdiff_t kShown = 3;
  const std::vector<std::string>& names = plan.report.unclaimed_tensors;
  if (names.empty()) return;
  log_warning("ignoring {} {} that plugin {} does not know: {}{}", names.size(),
              names.size() == 1 ? "tensor" : "tensors", plan.plugin->info().name,
              fmt::join(names.begin(), names.begin() + std::min(kShown, std::ssize(names)), ", "),
              std::ssize(names) > kShown ? ", ..." : "");
}

void log_target(const PluginPlan& plan) {
  log_info("target {}, {}: {}", plan.target.name, plan.target.description, plan.target.reason);
}

}  // namespace tf::core
