#include "core/models/reload/replace.h"

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "core/checkpoint/checkpoint.h"
#include "core/util/error.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

using PluginPtr = std::shared_ptr<const Plugin>;

const std::string& plugin_name(const PluginPtr& plugin) { return plugin->info().name; }

// Another thread may hold a copy of a model's plan for a moment longer.
bool unload(PluginPtr plugin) {
  constexpr int kPatienceMs = 1000;
  for (int waited = 0; plugin.use_count() > 1 && waited < kPatienceMs; ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  const std::filesystem::path folder = plugin->copy_folder();
  plugin.reset();
  return !maps_library_from(folder);
}

void log_swap(const ModelSwap& swap, const Plugin& plugin) {
  const SwapOutcome& outcome = swap.outcome;
  const ProbeComparison& probe = outcome.probe;
  log_info("{} went on with plugin {} ({}) after a pause of {:.1f} ms; its probe has {} bits{} and takes {:.2f} ms{}{}",
           swap.model, plugin.info().name, name_of(outcome.way), outcome.pause_seconds * 1e3,
           probe.has_equal_bits ? "equal" : "other", probe.kl ? fmt::format(" (KL {:.3g})", *probe.kl) : "",
           probe.new_seconds * 1e3, probe.old_seconds ? fmt::format(", against {:.2f}", *probe.old_seconds * 1e3) : "",
           outcome.kept.empty() ? "" : fmt::format("; replies that end on the old build: {}", outcome.kept.size()));
}

void swap_back(const ServedCapability& served, const PluginPtr& former) {
  try {
    served.holder->swap_to(former, true);
  } catch (const std::exception& error) {
    end_worker(fmt::format("{} cannot go back to the old build: {}", served.model, error.what()), false);
  }
}

// `plugins` are those that there will be. `old` and `next` may be null.
std::vector<ModelSwap> swap_models(const std::vector<ServedCapability>& capabilities, const PluginList& plugins,
                                   const PluginPtr& old, const PluginPtr& next, bool is_immediate) {
  std::vector<ModelSwap> swaps;
  std::vector<std::pair<const ServedCapability*, PluginPtr>> done;
  for (const ServedCapability& served : capabilities) {
    try {
      const PluginUse use = served.holder->plugin_use();
      PluginPtr former = served.holder->plugin();
      const PluginPtr chosen = choose_plugin(plugins, use.checkpoint->abi(), use.capability, served.engine);
      if (chosen == former || (former != old && chosen != next)) continue;
      swaps.push_back(
          {served.model, use.capability, plugin_name(former), served.holder->swap_to(chosen, is_immediate)});
      log_swap(swaps.back(), *chosen);
      done.emplace_back(&served, std::move(former));
    } catch (const std::exception& error) {
      set_rehearsing(false);
      for (const auto& [changed, former] : done) swap_back(*changed, former);
      throw InputError(fmt::format("{} cannot go over: {}", served.model, error.what()));
    }
  }
  set_rehearsing(false);
  return swaps;
}

}  // namespace

const char* name_of(SwapWay way) {
  constexpr std::array kNames = {"in_place", "snapshot", "replay", "between_jobs"};
  return kNames.at(static_cast<size_t>(way));
}

Replaced replace_plugin(PluginRegistry& registry, const std::vector<ServedCapability>& capabilities,
                        const Replacement& replacement) {
  PluginList plugins = registry.plugins();
  const auto found = std::ranges::find(plugins, replacement.name, plugin_name);
  PluginPtr old = found == plugins.end() ? nullptr : *found;
  const PluginPtr next = replacement.build ? std::make_shared<const Plugin>(Build(*replacement.build)) : nullptr;
  std::erase(plugins, old);
  if (next) plugins.push_back(next);
  std::ranges::stable_sort(
      plugins, {}, [&](const PluginPtr& plugin) { return std::ranges::find(replacement.order, plugin_name(plugin)); });

  set_rehearsing(true);  // not before, since a library that hangs as it is loaded keeps all others out
  Replaced replaced{swap_models(capabilities, plugins, old, next, replacement.is_immediate)};
  registry.set_plugins(std::move(plugins));
  const bool keeps_old =
      std::ranges::any_of(replaced.swaps, [](const ModelSwap& swap) { return !swap.outcome.kept.empty(); });
  if (!old || keeps_old) return replaced;
  const std::string build_id = old->info().build_id;
  replaced.old_is_unmapped = unload(std::move(old));
  if (!replaced.old_is_unmapped) log_warning("build {} of {} stays mapped", short_id(build_id), replacement.name);
  return replaced;
}

}  // namespace tf::core
