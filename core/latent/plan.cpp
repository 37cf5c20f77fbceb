#include "core/latent/plan.h"

#include <fmt/core.h>

#include <iterator>

#include "core/checkpoint/checkpoint.h"
#include "core/kernels/records.h"
#include "core/lanes/generator.h"
#include "core/model/report_collector.h"
#include "core/util/abi_error.h"
#include "core/util/bytes.h"

namespace tf::core {
namespace {

constexpr const char* kPrecisionNames[] = {"fp32", "split", "float64", "bf16"};

const tf_latent& latent_table(const Plugin& plugin) {
  const auto* table = static_cast<const tf_latent*>(plugin.capability(TF_LATENT));
  if (table == nullptr || !TF_HAS(table, tf_latent, step) || !table->plan || !table->create || !table->destroy ||
      !table->measure || !table->begin || !table->step) {
    throw InputError(fmt::format("plugin {} has an incomplete {} table", plugin.info().name, TF_LATENT));
  }
  return *table;
}

tf_latent_config config_of(const LatentOptions& options) {
  const uint32_t directions = (options.encodes ? TF_LATENT_ENCODE : 0) | (options.decodes ? TF_LATENT_DECODE : 0);
  return {TF_LATENT_CONFIG_SIZE, directions, options.precision, options.max_pixels.value_or(kUsualLatentPixels)};
}

}  // namespace

const char* precision_name(uint32_t precision) {
  return precision < std::size(kPrecisionNames) ? kPrecisionNames[precision] : "unknown";
}

std::string LatentPlan::family() const {
  const std::string given = report.property(TF_PROPERTY_FAMILY);
  return given.empty() ? plugin->info().name : given;
}

const char* LatentPlan::precision() const { return precision_name(needs.precision); }

InputError LatentPlan::refusal(const std::string& reason) const {
  return InputError(
      fmt::format("plugin {} cannot load {}: {}", plugin->info().name, checkpoint->path().string(), reason));
}

void ask_plugin(LatentPlan& plan) {
  if (const auto why = missing_image(*plan.plugin, plan.target.compute_capability)) {
    throw PluginError(TF_UNSUPPORTED, *why);
  }
  const tf_target target = plan.target.abi();
  ReportCollector collector;
  AbiError error;
  plan.needs = {};
  plan.needs.size = TF_LATENT_PLAN_SIZE;
  const tf_status status =
      latent_table(*plan.plugin)
          .plan(&plan.checkpoint->abi(), &target, &plan.config, &collector.abi(), &plan.needs, error.get());
  if (status != TF_OK) throw PluginError(status, error.text());
  if (plan.needs.row_width == 0) throw plan.refusal("it plans a row_width of 0");
  plan.report = collector.result(*plan.checkpoint);
}

LatentPlan plan_latent(const PluginRegistry& registry, const ModelOptions& options) {
  const auto checkpoint = std::make_shared<const Checkpoint>(options.path);
  LatentPlan plan{.name = options.name.empty() ? checkpoint->name() : options.name,
                  .checkpoint = checkpoint,
                  .plugin = registry.choose(checkpoint->abi(), TF_LATENT, options.engine),
                  .target = choose_target(options.target, options.threads),
                  .config = config_of(options.latent)};
  try {
    try {
      ask_plugin(plan);
    } catch (const PluginError& error) {
      if (error.status() != TF_UNSUPPORTED || !plan.target.is_cuda() || options.target != "auto") throw;
      plan.target =
          cpu_target(options.threads, fmt::format("{} was refused: {}", plan.target.description, error.what()));
      ask_plugin(plan);
    }
  } catch (const PluginError& error) {
    throw plan.refusal(error.what());
  }
  const uint64_t budget_bytes = options.memory_bytes ? *options.memory_bytes : foreseen_budget(plan.target);
  if (plan.device_bytes() > budget_bytes) {
    throw InputError(fmt::format("pictures of {} pixels need {} of memory, and the budget is {}; lower --max-pixels",
                                 plan.config.max_pixels, format_bytes(plan.device_bytes()),
                                 format_bytes(budget_bytes)));
  }
  warn_of_unclaimed(plan.report, *plan.plugin);
  return plan;
}

}  // namespace tf::core
