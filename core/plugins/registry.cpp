#include "core/plugins/registry.h"

#include <utility>

#include "core/plugins/scan.h"
#include "core/plugins/unserved.h"
#include "core/util/error.h"
#include "core/util/files.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

void add(const FoundFile& found, PluginList& plugins) {
  const std::filesystem::path& file = found.path;
  std::shared_ptr<const Plugin> plugin;
  try {
    if (!found.build) throw InputError(found.error);
    plugin = std::make_shared<const Plugin>(*found.build);
  } catch (const InputError& error) {
    log_warning("skipping {}: {}", file.string(), error.what());
    return;
  }
  std::erase_if(plugins, [&](const std::shared_ptr<const Plugin>& earlier) {
    if (earlier->info().name != plugin->info().name) return false;
    log_info("plugin {} takes the place of {}", file.string(), earlier->info().path.string());
    return true;
  });
  log_debug("loaded plugin {}, build {}", file.string(), plugin->info().build_id);
  plugins.push_back(std::move(plugin));
}

}  // namespace

PluginRegistry::PluginRegistry(const std::vector<std::filesystem::path>& folders) : folders_(folders) {
  for (const std::filesystem::path& folder : folders) {
    if (!has_entry(folder)) throw InputError(fmt::format("the plugin folder {} does not exist", folder.string()));
  }
  for (const FoundFile& file : scan_plugin_folders(folders)) add(file, plugins_);
}

std::vector<PluginInfo> PluginRegistry::infos() const {
  const std::lock_guard lock(mutex_);
  std::vector<PluginInfo> infos;
  infos.reserve(plugins_.size());
  for (const auto& plugin : plugins_) infos.push_back(plugin->info());
  return infos;
}

// A plugin that leaves is unloaded after the lock is released.
void PluginRegistry::set_plugins(PluginList plugins) {
  const std::lock_guard lock(mutex_);
  plugins_.swap(plugins);
}

std::shared_ptr<const Plugin> PluginRegistry::choose(const tf_checkpoint& checkpoint, const char* capability,
                                                     const std::string& engine) const {
  if (engine.empty()) refuse_if_unserved(plugins_, checkpoint);
  return choose_plugin(plugins_, checkpoint, capability, engine);
}

std::shared_ptr<const Plugin> choose_plugin(const PluginList& plugins, const tf_checkpoint& checkpoint,
                                            const char* capability, const std::string& engine) {
  if (plugins.empty()) throw InputError("no plugin is loaded; name a folder of plugins with --plugin");
  std::string names;
  std::string reasons;
  for (auto plugin = plugins.rbegin(); plugin != plugins.rend(); ++plugin) {
    const std::string& name = (*plugin)->info().name;
    names += (names.empty() ? "" : ", ") + name;
    if (!engine.empty() && name != engine) continue;
    const std::optional<std::string> refusal = (*plugin)->refusal(checkpoint, capability);
    if (!refusal) return *plugin;
    if (!engine.empty())
      throw InputError(fmt::format("plugin {} does not serve {}: {}", name, checkpoint.path, *refusal));
    reasons += fmt::format("{} {}: {}", reasons.empty() ? "" : ";", name, *refusal);
  }
  if (!engine.empty()) throw InputError(fmt::format("--engine {} is not among the loaded plugins: {}", engine, names));
  throw InputError(fmt::format("no plugin serves {}:{}", checkpoint.path, reasons));
}

}  // namespace tf::core
