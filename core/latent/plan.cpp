#include "core/latent/plan.h"

#include <fmt/core.h>

#include <iterator>

#include "core/checkpoint/checkpoint.h"
#include "core/lanes/generator.h"
#include "core/model/plan_call.h"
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
  plan.needs = {};
  plan.needs.size = TF_LATENT_PLAN_SIZE;
  plan.report = call_plan(
      *plan.plugin, *plan.checkpoint, plan.target, [&](auto checkpoint, auto target, auto report, auto error) {
        return latent_table(*plan.plugin).plan(checkpoint, target, &plan.config, report, &plan.needs, error);
      });
  if (plan.needs.row_width == 0) throw plan.refusal("it plans a row_width of 0");
}

LatentPlan plan_latent(const PluginRegistry& registry, const ModelOptions& options) {
  const auto checkpoint = std::make_shared<const Checkpoint>(options.path);
  LatentPlan plan{.name = options.name.empty() ? checkpoint->name() : options.name,
                  .checkpoint = checkpoint,
                  .plugin = registry.choose(checkpoint->abi(), TF_LATENT, options.engine),
                  .target = choose_target(options.target, options.threads),
                  .config = config_of(options.latent)};
  try {
    ask_or_fall_to_cpu(*plan.plugin, plan.target, options, [&] { ask_plugin(plan); });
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
