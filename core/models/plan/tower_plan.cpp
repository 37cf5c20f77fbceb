#include "core/models/plan/tower_plan.h"

#include <algorithm>
#include <utility>

#include "core/checkpoint/checkpoint.h"
#include "core/util/bytes.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

// Null, with each plugin's reason, if none serves. --engine names the language model's plugin, so it has no say.
std::shared_ptr<const Plugin> find_plugin(const PluginRegistry& registry, const Checkpoint& checkpoint,
                                          std::string& reasons) {
  for (auto plugin = registry.plugins().rbegin(); plugin != registry.plugins().rend(); ++plugin) {
    if ((*plugin)->capability(TF_VISION) == nullptr) continue;
    const std::optional<std::string> refusal = (*plugin)->refusal(checkpoint.abi(), TF_VISION);
    if (!refusal) return *plugin;
    reasons += fmt::format("{}plugin {}: {}", reasons.empty() ? "" : "; ", (*plugin)->info().name, *refusal);
  }
  if (reasons.empty()) reasons = fmt::format("no plugin offers {}", TF_VISION);
  return nullptr;
}

}  // namespace

void ask_plugin(TowerPlan& plan) {
  plan.needs = {};
  plan.needs.size = TF_VISION_PLAN_SIZE;
  fill_report(plan, [&](auto checkpoint, auto target, auto report, auto error) {
    using T = tf_vision;
    const T& table = plan.table(TF_VISION, &T::plan, &T::create, &T::destroy, &T::measure, &T::begin, &T::step);
    return table.plan(checkpoint, target, report, &plan.needs, error);
  });
  if (plan.needs.row_width == 0) {
    throw InputError(fmt::format("plugin {} plans a row_width of 0", plan.plugin->info().name));
  }
}

void check_tower(const TowerPlan& tower, const ModelPlan& model) {
  const auto require = [](bool holds, const std::string& otherwise) {
    if (!holds) throw InputError(otherwise);
  };
  require(tower.has(TF_VISION_ROWS), "it makes no rows for a language model");
  require((model.needs.features & TF_GENERATE_EMBEDDINGS) != 0,
          fmt::format("plugin {} cannot read a tower's rows", model.plugin->info().name));
  require(tower.needs.row_width == model.needs.embedding_width,
          fmt::format("its rows are {} wide, and the language model's {}", tower.needs.row_width,
                      model.needs.embedding_width));
  require(tower.needs.row_token >= 0 && static_cast<uint32_t>(tower.needs.row_token) < model.needs.vocab_size,
          fmt::format("its rows' token {} is not in the vocabulary", tower.needs.row_token));
  require(!tower.report.property(TF_PROPERTY_IMAGE_MARKER).empty(), "it names no marker for an image");
  require(!tower.has(TF_VISION_VIDEO) || !tower.report.property(TF_PROPERTY_VIDEO_MARKER).empty(),
          "it names no marker for a video");
}

void add_tower(ModelPlan& plan, const PluginRegistry& registry, const ModelOptions& options, uint64_t budget_bytes) {
  if (!options.vision.enabled) {
    plan.no_vision_reason = "the server runs with --no-vision";
    return;
  }
  std::string reasons;
  const std::shared_ptr<const Plugin> plugin = find_plugin(registry, *plan.checkpoint, reasons);
  if (!plugin) {
    plan.no_vision_reason = fmt::format("it has no vision tower that can be used ({})", reasons);
    log_info("{} will serve text only: {}", plan.name, plan.no_vision_reason);
    return;
  }
  try {
    plan.tower = TowerPlan{{plan.checkpoint, plugin, plan.target}};
    ask_or_fall_to_cpu(*plan.tower, options);
    check_tower(*plan.tower, plan);
    if (plan.tower_bytes() > budget_bytes) {
      throw InputError(fmt::format("it needs {} of memory", format_bytes(plan.tower_bytes())));
    }
    const MemoryFit blind = std::exchange(
        plan.fit, fit_memory(plan.needs, options.capacity, plan.target, budget_bytes - plan.tower_bytes()));
    if (plan.fit.context < blind.context / 2) {
      log_warning("the vision tower takes {}, most of the context's room; --no-vision leaves it to the context",
                  format_bytes(plan.tower_bytes()));
    }
  } catch (const std::runtime_error& error) {  // the plugin's, or the fit's
    drop_tower(plan,
               fmt::format("the vision tower of plugin {} cannot be used: {}", plugin->info().name, error.what()));
  }
}

void drop_tower(ModelPlan& plan, const std::string& reason) {
  log_warning("{} will serve text only: {}", plan.name, reason);
  plan.no_vision_reason = reason;
  plan.tower.reset();
}

TowerPlan plan_embedder(const PluginRegistry& registry, const ModelOptions& options) {
  TowerPlan plan{start_plan(registry, options, TF_VISION)};
  or_refuse(plan, [&] { ask_or_fall_to_cpu(plan, options); });
  if (!plan.has(TF_VISION_EMBEDDING)) {
    throw plan.refusal("its tower only makes rows for the checkpoint's language model, which no plugin serves");
  }
  const uint64_t budget_bytes = memory_budget(plan, options);
  if (plan.device_bytes() > budget_bytes) {
    throw InputError(fmt::format("the model does not fit in memory: it needs {} and the budget is {}",
                                 format_bytes(plan.device_bytes()), format_bytes(budget_bytes)));
  }
  warn_of_unclaimed(plan);
  return plan;
}

}  // namespace tf::core
