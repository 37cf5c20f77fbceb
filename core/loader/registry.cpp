#include "core/loader/registry.h"

#include <algorithm>
#include <system_error>

#include "core/error.h"
#include "core/log.h"
#include "core/util/files.h"

namespace tf::core {

namespace fs = std::filesystem;

PluginRegistry::PluginRegistry(const std::vector<fs::path>& folders) {
  for (auto folder = folders.begin(); folder != folders.end(); ++folder) {
    if (!has_entry(*folder)) throw InputError(fmt::format("the plugin folder {} does not exist", folder->string()));
    const bool given_again = std::any_of(folder + 1, folders.end(), [&](const fs::path& later) {
      std::error_code ignored;
      return fs::equivalent(*folder, later, ignored);
    });
    if (given_again) continue;
    if (!is_folder(*folder)) {
      add(*folder);
      continue;
    }
    for (const fs::path& entry : list_folder(*folder)) {
      // A build tree keeps its own scripts beside the plugins.
      if (!is_folder(entry) && entry.extension() != ".cmake" && entry.filename() != "Makefile") add(entry);
    }
  }
}

void PluginRegistry::add(const fs::path& file) {
  std::shared_ptr<const Plugin> plugin;
  try {
    if (file.extension() != ".so") throw InputError("it is no plugin: its name does not end in .so");
    plugin = std::make_shared<const Plugin>(file);
  } catch (const InputError& error) {
    log_warning("skipping {}: {}", file.string(), error.what());
    return;
  }
  std::erase_if(plugins_, [&](const std::shared_ptr<const Plugin>& earlier) {
    if (earlier->info().name != plugin->info().name) return false;
    log_info("plugin {} takes the place of {}", file.string(), earlier->info().path.string());
    return true;
  });
  log_debug("loaded plugin {}, build {}", file.string(), plugin->info().build_id);
  plugins_.push_back(std::move(plugin));
}

std::shared_ptr<const Plugin> PluginRegistry::choose(const tf_checkpoint& checkpoint, const char* capability,
                                                     const std::string& engine) const {
  if (plugins_.empty()) throw InputError("no plugin is loaded; name a folder of plugins with --plugin");
  std::string names;
  std::string reasons;
  for (auto plugin = plugins_.rbegin(); plugin != plugins_.rend(); ++plugin) {
    const std::string& name = (*plugin)->info().name;
    names += (names.empty() ? "" : ", ") + name;
    if (!engine.empty() && name != engine) continue;
    const std::optional<std::string> refusal = (*plugin)->refusal(checkpoint, capability);
    if (!refusal) return *plugin;
    if (!engine.empty())
      throw InputError(fmt::format("plugin {} does not serve {}: {}", name, checkpoint.path, *refusal));
    reasons += fmt::format("\n  {}: {}", name, *refusal);
  }
  if (!engine.empty()) throw InputError(fmt::format("--engine {} is not among the loaded plugins: {}", engine, names));
  throw InputError(fmt::format("no plugin serves {}:{}", checkpoint.path, reasons));
}

}  // namespace tf::core
