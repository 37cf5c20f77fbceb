#include "core/models/plan/drafter_plan.h"

#include <utility>

#include "abi/draft.h"
#include "core/checkpoint/checkpoint.h"
#include "core/checkpoint/gguf_drafters.h"
#include "core/hub/cache.h"
#include "core/hub/hub_id.h"
#include "core/util/files.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOwnDrafter = "the checkpoint's own";

std::string how_to_get(const std::string& hub_id) {
  return fmt::format("is not in the Hugging Face cache; get it with `tf-host pull {}`", hub_id);
}

fs::path locate(const std::string& given) {
  if (has_entry(given)) return given;
  if (!parse_hub_id(given)) throw InputError("there is no such folder");
  if (std::optional<fs::path> cached = find_in_hub_cache(given)) return *cached;
  throw InputError("there is no such folder, and it " + how_to_get(given));
}

// A null `checkpoint` stands for the model's own drafter. The plan changes only if nothing is thrown.
void plan_with(ModelPlan& plan, std::shared_ptr<const Checkpoint> checkpoint, bool required,
               const CapacityOptions& wish, uint64_t budget_bytes) {
  DrafterPlan drafter;
  drafter.required = required;
  drafter.checkpoint = std::move(checkpoint);
  drafter.name = drafter.checkpoint ? drafter.checkpoint->name() : kOwnDrafter;

  if (plan.plugin->capability(TF_DRAFT) == nullptr) {
    throw PluginError(TF_NOT_SERVED, fmt::format("plugin {} has no drafters", plan.plugin->info().name));
  }
  const tf_draft& table = plan.table(TF_DRAFT, &tf_draft::plan, &tf_draft::create, &tf_draft::propose);
  const tf_checkpoint* weights = drafter.checkpoint ? &drafter.checkpoint->abi() : nullptr;
  tf_generate_plan needs{};
  needs.size = TF_GENERATE_PLAN_SIZE;
  const auto call = [&](auto model, auto target, auto report, auto error) {
    return table.plan(model, weights, target, report, &needs, &drafter.max_depth, error);
  };
  PlanReport report = call_plan(plan, call, drafter.checkpoint.get());
  vet_needs(needs, *plan.plugin);
  if (drafter.max_depth == 0) throw InputError("the plugin plans a max_depth of 0");

  MemoryFit fit = fit_memory(needs, wish, plan.target, budget_bytes);
  if (!required && fit.context < plan.fit.context / 2) {
    throw InputError(
        fmt::format("it would leave room for a context of {} tokens, not {}", fit.context, plan.fit.context));
  }
  drafter.kind = report.property(TF_PROPERTY_DRAFTER);
  if (drafter.kind.empty()) drafter.kind = "drafter";
  drafter.plain_report = std::exchange(plan.report, std::move(report));
  drafter.plain_needs = std::exchange(plan.needs, needs);
  plan.fit = std::move(fit);
  plan.drafter = std::move(drafter);
}

void give_up(const std::string& name, bool required, const std::string& reason) {
  if (required) throw InputError(fmt::format("cannot use the drafter ({}): {}", name, reason));
  log_warning("going on without the drafter ({}): {}", name, reason);
}

std::optional<fs::path> drafter_beside_gguf(const Checkpoint& checkpoint) {
  try {
    const CheckpointLocation location = locate_checkpoint(checkpoint.path());
    return location.is_gguf ? find_gguf_drafter(location.files.front(), list_folder(location.folder)) : std::nullopt;
  } catch (const InputError& error) {
    log_debug("looking for no drafter beside the model: {}", error.what());
    return std::nullopt;
  }
}

// The folder X-drafter beside a model's folder X, a drafter beside its GGUF, or the one that the plugin names. Empty if
// none is here.
std::string find_companion(const ModelPlan& plan) {
  std::error_code ignored;
  const fs::path neighbour = fs::canonical(plan.checkpoint->folder(), ignored) += "-drafter";
  if (neighbour.is_absolute() && is_folder(neighbour)) return neighbour;
  if (const std::optional<fs::path> file = drafter_beside_gguf(*plan.checkpoint)) return *file;
  std::string hub_id = plan.report.property(TF_PROPERTY_COMPANION_DRAFTER);
  if (hub_id.empty()) return {};
  if (const std::optional<fs::path> cached = find_in_hub_cache(hub_id)) return *cached;
  log_info("the drafter made for this model, which can speed up replies, {}", how_to_get(hub_id));
  return {};
}

}  // namespace

void add_drafter(ModelPlan& plan, const ModelOptions& options, uint64_t budget_bytes) {
  const DraftOptions& drafts = options.drafts;
  if (!drafts.enabled || drafts.choice == DrafterChoice::kNone) return;
  const bool required = drafts.choice != DrafterChoice::kBest;
  const auto attempt = [&](const std::string& source) {
    const std::string name = source.empty() ? kOwnDrafter : source;
    try {
      auto checkpoint = source.empty() ? nullptr : std::make_shared<const Checkpoint>(locate(source));
      plan_with(plan, std::move(checkpoint), required, options.capacity, budget_bytes);
    } catch (const PluginError& error) {
      const bool simply_has_none = !required && source.empty() && error.status() == TF_NOT_SERVED;
      if (!simply_has_none) give_up(name, required, error.what());
    } catch (const InputError& error) {
      give_up(name, required, error.what());
    }
  };
  if (required) return attempt(drafts.choice == DrafterChoice::kNamed ? drafts.name : "");
  const std::string companion = drafts.name.empty() ? find_companion(plan) : drafts.name;
  if (!companion.empty()) attempt(companion);
  if (!plan.drafter) attempt("");
}

void keep_drafter(ModelPlan& plan, const DrafterPlan& drafter, const CapacityOptions& wish, uint64_t budget_bytes) {
  try {
    plan_with(plan, drafter.checkpoint, drafter.required, wish, budget_bytes);
  } catch (const std::runtime_error& error) {  // the plugin's, or the fit's
    give_up(drafter.name, drafter.required, error.what());
  }
}

void drop_drafter(ModelPlan& plan, const std::string& reason) {
  if (!plan.drafter) return;
  give_up(plan.drafter->name, plan.drafter->required, reason);
  plan.report = std::move(plan.drafter->plain_report);
  plan.needs = plan.drafter->plain_needs;
  plan.drafter.reset();
}

}  // namespace tf::core
