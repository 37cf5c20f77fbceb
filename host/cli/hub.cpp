#include "abi/draft.h"
#include "core/hub/cache.h"
#include "core/hub/pull.h"
#include "core/hub/settings.h"
#include "core/util/files.h"
#include "core/util/log.h"
#include "host/cli/commands.h"

namespace tf::host {
namespace {

using core::HubId;
using core::Pull;

// Nothing if `given` is, or was probably meant to be, a path: a typing slip must not start a download.
std::optional<HubId> as_hub_id(const std::string& given) {
  std::optional<HubId> id = core::parse_hub_id(given);
  if (!id || core::has_entry(given)) return std::nullopt;
  if (core::looks_like_path(*id) && !core::find_in_hub_cache(id->repository)) {
    core::log_info("{0} is taken for a path; if it is on the hub, run `tf-host pull {0}` first", given);
    return std::nullopt;
  }
  return id;
}

// Only the plugin knows it. Whatever keeps the model from being planned is told when it is loaded.
std::optional<HubId> companion_of(const core::PluginRegistry& registry, core::ModelOptions model) {
  model.target = "cpu";
  model.memory_bytes = uint64_t{1} << 50;
  model.drafts.enabled = false;
  try {
    return core::parse_hub_id(core::plan_model(registry, model).report.property(TF_PROPERTY_COMPANION_DRAFTER));
  } catch (const core::InputError& error) {
    core::log_debug("looking for no drafter: {}", error.what());
    return std::nullopt;
  }
}

void bring_companion(const core::PluginRegistry& registry, const core::ModelOptions& model, Pull pull) {
  const bool wanted = model.drafts.enabled && model.drafts.choice == core::DrafterChoice::kBest;
  if (!wanted || pull == Pull::kNever || core::hub_is_offline()) return;
  const std::optional<HubId> companion = companion_of(registry, model);
  try {
    if (companion) core::pull_model(*companion, pull);
  } catch (const core::InputError& error) {
    core::log_warning("going on without the drafter made for this model: {}", error.what());
  }
}

}  // namespace

void resolve_hub_ids(const core::PluginRegistry& registry, Options& options) {
  if (options.command == Command::kPull) return;
  const Pull pull = options.command == Command::kPlan ? Pull::kNever : Pull::kMissing;
  for (core::ModelOptions& model : options.models) {
    if (const std::optional<HubId> id = as_hub_id(model.path)) {
      model.path = core::pull_model(*id, pull);
      if (model.name.empty()) model.name = id->text();
      bring_companion(registry, model, pull);
    }
    if (const std::optional<HubId> id = as_hub_id(model.drafts.name)) model.drafts.name = core::pull_model(*id, pull);
  }
}

void pull(const core::PluginRegistry& registry, const Options& options) {
  core::ModelOptions model = options.models.front();
  const std::optional<HubId> id = core::parse_hub_id(model.path.native());
  if (!id) throw core::InputError(model.path.string() + " is not a hub id: OWNER/NAME, or OWNER/NAME:QUANT for a GGUF");
  model.path = core::pull_model(*id, Pull::kNewest);
  bring_companion(registry, model, Pull::kNewest);
  fmt::print("{}\n", model.path.string());
}

}  // namespace tf::host
