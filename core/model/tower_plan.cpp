#include "core/model/tower_plan.h"

#include <algorithm>
#include <utility>

#include "core/checkpoint/checkpoint.h"
#include "core/lanes/generator.h"
#include "core/log.h"
#include "core/model/plan_call.h"
#include "core/util/bytes.h"

namespace tf::core {
namespace {

const tf_vision& vision_table(const Plugin& plugin) {
  const auto* table = static_cast<const tf_vision*>(plugin.capability(TF_VISION));
  if (table == nullptr || !TF_HAS(table, tf_vision, step) || table->plan == nullptr || table->create == nullptr ||
      table->destroy == nullptr || table->measure == nullptr || table->begin == nullptr || table->step == nullptr) {
    throw InputError(fmt::format("plugin {} has an incomplete {} table", plugin.info().name, TF_VISION));
  }
  return *table;
}

TowerPlan plan_tower_or_fall_to_cpu(const std::shared_ptr<const Plugin>& plugin,
                                    const std::shared_ptr<const Checkpoint>& checkpoint, const Target& target,
                                    const ModelOptions& options) {
  try {
    return plan_tower(plugin, checkpoint, target);
  } catch (const PluginError& error) {
    if (error.status() != TF_UNSUPPORTED || !target.is_cuda() || options.target != "auto") throw;
    return plan_tower(plugin, checkpoint,
                      cpu_target(options.threads, fmt::format("plugin {} cannot use {}: {}", plugin->info().name,
                                                              target.description, error.what())));
  }
}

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

TowerPlan plan_tower(std::shared_ptr<const Plugin> plugin, std::shared_ptr<const Checkpoint> checkpoint,
                     Target target) {
  TowerPlan plan{.checkpoint = std::move(checkpoint), .plugin = std::move(plugin), .target = std::move(target)};
  plan.needs.size = TF_VISION_PLAN_SIZE;
  plan.report =
      call_plan(*plan.plugin, *plan.checkpoint, plan.target, [&](auto weights, auto device, auto report, auto error) {
        return vision_table(*plan.plugin).plan(weights, device, report, &plan.needs, error);
      });
  if (plan.needs.row_width == 0) {
    throw InputError(fmt::format("plugin {} plans a row_width of 0", plan.plugin->info().name));
  }
  return plan;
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
    plan.no_sight_reason = "the server runs with --no-vision";
    return;
  }
  std::string reasons;
  const std::shared_ptr<const Plugin> plugin = find_plugin(registry, *plan.checkpoint, reasons);
  if (!plugin) {
    plan.no_sight_reason = fmt::format("it has no vision tower that can be used ({})", reasons);
    log_info("{} will serve text only: {}", plan.name, plan.no_sight_reason);
    return;
  }
  try {
    plan.tower = plan_tower_or_fall_to_cpu(plugin, plan.checkpoint, plan.target, options);
    check_tower(*plan.tower, plan);
    if (plan.tower_bytes() > budget_bytes) {
      throw InputError(fmt::format("it needs {} of memory", format_bytes(plan.tower_bytes())));
    }
    const MemoryFit blind =
        std::exchange(plan.fit, fit_memory(plan.needs, options.capacity, budget_bytes - plan.tower_bytes()));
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
  plan.no_sight_reason = reason;
  plan.tower.reset();
}

TowerPlan plan_embedder(const PluginRegistry& registry, const ModelOptions& options) {
  const auto checkpoint = std::make_shared<const Checkpoint>(options.path);
  const std::shared_ptr<const Plugin> plugin = registry.choose(checkpoint->abi(), TF_VISION, options.engine);
  const auto refusal = [&](const std::string& reason) {
    return InputError(fmt::format("plugin {} cannot load {}: {}", plugin->info().name, options.path.string(), reason));
  };
  try {
    TowerPlan plan =
        plan_tower_or_fall_to_cpu(plugin, checkpoint, choose_target(options.target, options.threads), options);
    if (!plan.has(TF_VISION_EMBEDDING)) {
      throw refusal("its tower only makes rows for the checkpoint's language model, which no plugin serves");
    }
    const uint64_t budget_bytes = options.memory_bytes ? *options.memory_bytes : foreseen_budget(plan.target);
    if (plan.device_bytes() > budget_bytes) {
      throw InputError(fmt::format("the model does not fit in memory: it needs {} and the budget is {}",
                                   format_bytes(plan.device_bytes()), format_bytes(budget_bytes)));
    }
    return plan;
  } catch (const PluginError& error) {
    throw refusal(error.what());
  }
}

}  // namespace tf::core
