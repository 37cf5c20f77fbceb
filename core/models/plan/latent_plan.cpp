#include "core/models/plan/latent_plan.h"

#include <fmt/core.h>

#include <iterator>

#include "core/util/bytes.h"

namespace tf::core {
namespace {

constexpr const char* kPrecisionNames[] = {"fp32", "split", "float64", "bf16"};

tf_latent_config config_of(const LatentOptions& options) {
  const uint32_t directions = (options.encodes ? TF_LATENT_ENCODE : 0) | (options.decodes ? TF_LATENT_DECODE : 0);
  return {TF_LATENT_CONFIG_SIZE, directions, options.precision, options.max_pixels.value_or(kUsualLatentPixels)};
}

}  // namespace

const char* precision_name(uint32_t precision) {
  return precision < std::size(kPrecisionNames) ? kPrecisionNames[precision] : "unknown";
}

const char* LatentPlan::precision() const { return precision_name(needs.precision); }

void ask_plugin(LatentPlan& plan) {
  plan.needs = {};
  plan.needs.size = TF_LATENT_PLAN_SIZE;
  fill_report(plan, [&](auto checkpoint, auto target, auto report, auto error) {
    using T = tf_latent;
    const T& table = plan.table(TF_LATENT, &T::plan, &T::create, &T::destroy, &T::measure, &T::begin, &T::step);
    return table.plan(checkpoint, target, &plan.config, report, &plan.needs, error);
  });
  if (plan.needs.row_width == 0) throw plan.refusal("it plans a row_width of 0");
}

LatentPlan plan_latent(const PluginRegistry& registry, const ModelOptions& options) {
  LatentPlan plan{start_plan(registry, options, TF_LATENT), config_of(options.latent)};
  or_refuse(plan, [&] { ask_or_fall_to_cpu(plan, options); });
  const uint64_t budget_bytes = memory_budget(plan, options);
  if (plan.device_bytes() > budget_bytes) {
    throw InputError(fmt::format("pictures of {} pixels need {} of memory, and the budget is {}; lower --max-pixels",
                                 plan.config.max_pixels, format_bytes(plan.device_bytes()),
                                 format_bytes(budget_bytes)));
  }
  warn_of_unclaimed(plan);
  return plan;
}

}  // namespace tf::core
