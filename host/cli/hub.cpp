#include "host/cli/hub.h"

#include "abi/draft.h"
#include "core/hub/cache.h"
#include "core/hub/preview.h"
#include "core/hub/pull.h"
#include "core/hub/settings.h"
#include "core/plugins/unserved.h"
#include "core/util/bytes.h"
#include "core/util/files.h"
#include "core/util/log.h"
#include "host/cli/any_plan.h"
#include "host/cli/commands.h"

namespace tf::host {
namespace {

using core::HubId;
using core::Pull;
using core::Wanted;

// `pull` also fetches files that are not for serving, and so few bytes are not worth refusing.
constexpr uint64_t kUncheckedPullBytes = 16 * core::kMiB;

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

core::ModelOptions on_any_machine(core::ModelOptions model) {
  model.target = "cpu";
  model.memory_bytes = uint64_t{1} << 50;
  return model;
}

// A model is served without a drafter or a tower that cannot be had, so they have no say.
void check(const core::PluginRegistry& registry, core::ModelOptions model, const std::filesystem::path& path) {
  if (registry.plugins().empty()) return;
  model.path = path;
  model.drafts.enabled = false;
  model.vision.enabled = false;
  plan_any(registry, model);
}

// Only the plugin knows it. Whatever keeps the model from being planned is told when it is loaded.
std::optional<HubId> companion_of(const core::PluginRegistry& registry, const core::ModelOptions& given) {
  core::ModelOptions model = on_any_machine(given);
  model.drafts.enabled = false;
  model.vision.enabled = false;
  try {
    return core::parse_hub_id(core::plan_model(registry, model).report.property(TF_PROPERTY_COMPANION_DRAFTER));
  } catch (const core::InputError& error) {
    core::log_debug("looking for no drafter: {}", error.what());
    return std::nullopt;
  }
}

core::PulledFiles pull_drafter(const HubId& id, Pull pull) {
  return core::pull_model(id, {pull, Wanted::kDrafter}).model;
}

core::PulledFiles pull_companion(const core::PluginRegistry& registry, const core::ModelOptions& model, Pull pull) {
  const std::optional<HubId> companion = core::hub_is_offline() ? std::nullopt : companion_of(registry, model);
  try {
    if (companion) return pull_drafter(*companion, pull);
  } catch (const core::InputError& error) {
    core::log_warning("going on without the drafter made for this model: {}", error.what());
  }
  return {};
}

// Puts into `model` the paths of `id` and of the drafter that comes with it.
core::PulledModel bring(const core::PluginRegistry& registry, const HubId& id, core::PullOptions how,
                        core::ModelOptions& model) {
  const bool wants_drafter = model.drafts.enabled && model.drafts.choice == core::DrafterChoice::kBest;
  how.wanted = wants_drafter ? Wanted::kModelAndDrafter : Wanted::kModel;
  core::PulledModel pulled = core::pull_model(id, how);
  model.path = pulled.model.path;
  if (model.name.empty()) model.name = id.text();
  if (!wants_drafter) return pulled;
  if (pulled.drafter.path.empty()) pulled.drafter = pull_companion(registry, model, how.pull);
  model.drafts.name = pulled.drafter.path;
  return pulled;
}

core::PulledModel resolve(const core::PluginRegistry& registry, const core::PullOptions& how,
                          core::ModelOptions& model) {
  const std::optional<HubId> drafter = as_hub_id(model.drafts.name);
  core::PulledModel pulled;
  if (const std::optional<HubId> id = as_hub_id(model.path)) pulled = bring(registry, *id, how, model);
  if (drafter) {
    pulled.drafter = pull_drafter(*drafter, how.pull);
    model.drafts.name = pulled.drafter.path;
  }
  return pulled;
}

}  // namespace

void resolve_hub_ids(const core::PluginRegistry& registry, Options& options) {
  if (options.command == Command::kPull || options.command == Command::kPlan) return;
  for (core::ModelOptions& model : options.models) {
    core::ModelOptions checked = model;
    if (options.models.size() > 1) checked.engine.clear();  // it may be meant for another
    resolve(registry, {.check = [&](const auto& path) { check(registry, checked, path); }}, model);
  }
}

void with_previews(const core::PluginRegistry& registry, core::ModelOptions model,
                   const std::function<void(const core::ModelOptions& model, bool is_here)>& use) {
  const core::ModelOptions given = model;
  const core::PulledModel pulled = resolve(registry, {.pull = Pull::kPreview}, model);
  try {
    use(model, pulled.model.preview == nullptr);
  } catch (const core::InputError& error) {
    std::string message = error.what();
    if (pulled.model.preview) message = pulled.model.preview->reworded(message, given.path);
    if (pulled.drafter.preview) message = pulled.drafter.preview->reworded(message, given.drafts.name);
    throw core::InputError(message);
  }
}

void pull(const core::PluginRegistry& registry, const Options& options) {
  core::ModelOptions model = options.models.front();
  const std::optional<HubId> id = core::parse_hub_id(model.path.native());
  if (!id) throw core::InputError(model.path.string() + " is not a hub id: OWNER/NAME[@REVISION][:QUANT]");
  const auto check_unless_drafter = [&](const std::filesystem::path& path) {
    try {
      check(registry, on_any_machine(options.models.front()), path);
    } catch (const core::InputError& error) {
      if (error.code() == core::kIsDrafter) return;
      throw core::InputError(fmt::format("{}; --no-check downloads it all the same", error.what()));
    }
  };
  core::PullOptions how{.pull = Pull::kNewest, .unchecked_bytes = kUncheckedPullBytes};
  if (options.checks_pull) how.check = check_unless_drafter;
  bring(registry, *id, how, model);
  fmt::print("{}\n", model.path.string());
}

}  // namespace tf::host
