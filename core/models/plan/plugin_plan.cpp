#include "core/models/plan/plugin_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/checkpoint/checkpoint.h"
#include "core/models/plan/report_collector.h"
#include "core/models/weights_changed.h"
#include "core/plugins/kernels/records.h"
#include "core/text/call_dialects.h"
#include "core/util/abi_error.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

// "2 tensors that plugin P does not know: A, B"
std::string unknown_to(const Plugin& plugin, const std::vector<std::string>& names) {
  constexpr ptrdiff_t kShown = 3;
  return fmt::format("{} {} that plugin {} does not know: {}{}", names.size(), names.size() == 1 ? "tensor" : "tensors",
                     plugin.info().name,
                     fmt::join(names.begin(), names.begin() + std::min(kShown, std::ssize(names)), ", "),
                     std::ssize(names) > kShown ? ", ..." : "");
}

void refuse_unknown_dialect(const PlanReport& report) {
  const std::string dialect = report.property(TF_PROPERTY_TOOL_DIALECT);
  if (dialect.empty() || std::ranges::count(kCallDialects, dialect) > 0) return;
  throw PluginError(TF_UNSUPPORTED, fmt::format("it declares the tool dialect \"{}\", but this host reads only {}",
                                                dialect, fmt::join(kCallDialects, " and ")));
}

}  // namespace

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
  require_unchanged(*plan.checkpoint);
  ReportCollector collector(*plan.checkpoint);
  AbiError error;
  const WatchedCall watch(plan.plugin->callee(), "planning");
  const tf_status status = call(&collector.checkpoint(), &target, &collector.abi(), error.get());
  if (status != TF_OK) throw PluginError(status, error.text());
  return collector.result(drafter);
}

void fill_report(PluginPlan& plan, const PlanCall& call) {
  plan.report = call_plan(plan, call);
  if (const std::vector<std::string>& names = plan.report.uncomputed_tensors; !names.empty()) {
    throw PluginError(TF_BAD_CHECKPOINT, "a part of the network would not be computed, since its layers have " +
                                             unknown_to(*plan.plugin, names));
  }
  refuse_unknown_dialect(plan.report);
  plan.family = plan.report.property(TF_PROPERTY_FAMILY);
  if (plan.family.empty()) plan.family = plan.plugin->info().name;
}

uint64_t memory_budget(const PluginPlan& plan, const ModelOptions& options) {
  return options.memory_bytes ? *options.memory_bytes : expected_budget(plan.target);
}

void warn_of_unclaimed(const PluginPlan& plan) {
  const std::vector<std::string>& names = plan.report.unclaimed_tensors;
  if (!names.empty()) log_warning("ignoring {}", unknown_to(*plan.plugin, names));
}

void log_target(const PluginPlan& plan) {
  log_info("target {}, {}: {}", plan.target.name, plan.target.description, plan.target.reason);
}

}  // namespace tf::core
