#include "core/models/reload/reload.h"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "core/checkpoint/checkpoint.h"
#include "core/models/reload/trial.h"
#include "core/plugins/scan.h"
#include "core/util/error.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

using PluginPtr = std::shared_ptr<const Plugin>;

std::string_view short_id(const std::string& build_id) { return std::string_view(build_id).substr(0, 12); }

// A request's thread may hold a copy of a model's plan for a moment longer.
bool unload(PluginPtr plugin) {
  constexpr int kPatienceMs = 1000;
  for (int waited = 0; plugin.use_count() > 1 && waited < kPatienceMs; ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  const std::filesystem::path folder = plugin->copy_folder();
  plugin.reset();
  return !maps_library_from(folder);
}

class Reload {
 public:
  Reload(PluginRegistry& registry, const std::vector<ServedCapability>& capabilities,
         std::chrono::duration<double> trial_limit)
      : registry_(registry),
        capabilities_(capabilities),
        trial_limit_(trial_limit),
        files_(scan_plugin_folders(registry.folders())) {
    std::erase_if(files_, [](const FoundFile& file) { return !file.is_named_as_plugin(); });
  }

  ReloadReport run() {
    ReloadReport report;
    for (const FoundFile& file : files_) {
      const std::string name = file.path.stem();
      if (&file != &files_[rank(name)]) continue;
      report.by_name[name] = update(name, &file);
      if (!file.build) continue;
      const std::vector<std::filesystem::path>& companions = file.build->info().companions;
      report.companions.insert(report.companions.end(), companions.begin(), companions.end());
    }
    for (const PluginInfo& info : registry_.infos()) {
      if (!report.by_name.contains(info.name)) report.by_name[info.name] = update(info.name, nullptr);
    }
    report.loaded = registry_.infos();
    return report;
  }

 private:
  // The place of the last file of that name; past the end if there is none.
  size_t rank(const std::string& name) const {
    for (size_t i = files_.size(); i-- > 0;) {
      if (files_[i].path.stem() == name) return i;
    }
    return files_.size();
  }

  PluginPtr loaded(const std::string& name) const {
    const PluginList& plugins = registry_.plugins();
    const auto found = std::ranges::find(plugins, name, [](const PluginPtr& plugin) { return plugin->info().name; });
    return found == plugins.end() ? nullptr : *found;
  }

  // With no file, the plugin is removed.
  PluginReport update(const std::string& name, const FoundFile* file) {
    PluginPtr old = loaded(name);
    PluginReport report;
    report.file = file != nullptr ? std::filesystem::absolute(file->path) : old->info().path;
    if (old && file != nullptr && file->build && file->build->info().build_id == old->info().build_id &&
        report.file == old->info().path) {
      return report;
    }
    try {
      report.swaps = replace(old, file != nullptr ? load(*file) : nullptr);
    } catch (const std::exception& error) {
      report.change = PluginChange::kFailed;
      report.error = file != nullptr ? error.what() : fmt::format("its file is gone, and {}", error.what());
      log_warning("{} is not taken{}: {}", report.file.string(), old ? ", and the old build stays" : "", report.error);
      return report;
    }
    report.change = !old ? PluginChange::kAdded : file != nullptr ? PluginChange::kSwapped : PluginChange::kRemoved;
    log_info("plugin {} is {}{}", name, name_of(report.change),
             file != nullptr ? fmt::format(": build {}", short_id(file->build->info().build_id)) : "");
    if (!old) return report;
    report.old_build_id = old->info().build_id;
    report.old_is_unmapped = unload(std::move(old));
    if (!report.old_is_unmapped) log_warning("build {} of {} stays mapped", short_id(report.old_build_id), name);
    return report;
  }

  PluginPtr load(const FoundFile& file) const {
    if (!file.build) throw InputError(file.error);
    std::vector<PluginUse> uses;
    uses.reserve(capabilities_.size());
    for (const ServedCapability& served : capabilities_) uses.push_back(served.holder->plugin_use());
    const std::unique_ptr<PrivateCopy> copy = file.build->copy();
    try_in_child(file.build->info().name, copy->path(), uses, trial_limit_);
    return std::make_shared<const Plugin>(file.build->info(), copy->path());
  }

  // Either may be null. Changes all served models or none.
  std::vector<ModelSwap> replace(const PluginPtr& old, const PluginPtr& next) {
    PluginList plugins = registry_.plugins();
    std::erase(plugins, old);
    if (next) plugins.push_back(next);
    std::ranges::stable_sort(plugins, {}, [&](const PluginPtr& plugin) { return rank(plugin->info().name); });

    std::vector<ModelSwap> swaps;
    std::vector<std::pair<const ServedCapability*, PluginPtr>> done;
    for (const ServedCapability& served : capabilities_) {
      try {
        const PluginUse use = served.holder->plugin_use();
        PluginPtr former = served.holder->plugin();
        const PluginPtr chosen = choose_plugin(plugins, use.checkpoint->abi(), use.capability, served.engine);
        if (chosen == former || (former != old && chosen != next)) continue;
        const SwapOutcome outcome = served.holder->swap_to(chosen);
        log_info("{} went on with plugin {} ({}) after a pause of {:.1f} ms", served.model, chosen->info().name,
                 name_of(outcome.way), outcome.pause_seconds * 1e3);
        swaps.push_back({served.model, use.capability, outcome});
        done.emplace_back(&served, std::move(former));
      } catch (const std::exception& error) {
        for (const auto& [changed, former] : done) swap_back(*changed, former);
        throw InputError(fmt::format("{} cannot go over: {}", served.model, error.what()));
      }
    }
    registry_.set_plugins(std::move(plugins));
    return swaps;
  }

  static void swap_back(const ServedCapability& served, const PluginPtr& former) {
    try {
      served.holder->swap_to(former);
    } catch (const std::exception& error) {
      log_error("{} cannot go back to the old build, and keeps the new: {}", served.model, error.what());
    }
  }

  PluginRegistry& registry_;
  const std::vector<ServedCapability>& capabilities_;
  std::chrono::duration<double> trial_limit_;
  std::vector<FoundFile> files_;
};

}  // namespace

const char* name_of(PluginChange change) {
  constexpr std::array kNames = {"unchanged", "added", "swapped", "removed", "failed"};
  return kNames.at(static_cast<size_t>(change));
}

const char* name_of(SwapWay way) {
  constexpr std::array kNames = {"in_place", "snapshot", "replay", "between_jobs"};
  return kNames.at(static_cast<size_t>(way));
}

ReloadReport reload_plugins(PluginRegistry& registry, const std::vector<ServedCapability>& capabilities,
                            std::chrono::duration<double> trial_limit) {
  ReloadReport report = Reload(registry, capabilities, trial_limit).run();
#ifdef __GLIBC__
  malloc_trim(0);  // each build's threads have left free memory in arenas of their own
#endif
  return report;
}

}  // namespace tf::core
