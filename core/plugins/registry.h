#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/plugins/build.h"

namespace tf::core {

using PluginList = std::vector<std::shared_ptr<const Plugin>>;

// The last plugin that serves `capability` for the checkpoint, or the one named `engine` if that is not empty. Throws
// InputError with each plugin's reason when there is none.
std::shared_ptr<const Plugin> choose_plugin(const PluginList& plugins, const tf_checkpoint& checkpoint,
                                            const char* capability, const std::string& engine);

// Each folder's *.so files (a file may stand for a folder), read but not loaded. One that is no whole library is named
// in the log and skipped. Throws InputError for a folder that does not exist.
std::vector<KeptBuild> find_builds(const std::vector<std::filesystem::path>& folders);

// The loaded plugins.
class PluginRegistry {
 public:
  PluginRegistry() = default;
  explicit PluginRegistry(const std::vector<std::filesystem::path>& folders) { load(find_builds(folders)); }

  // One that cannot be loaded is named in the log and skipped. A later one wins a name.
  void load(const std::vector<KeptBuild>& builds);

  // In the order of their folders, then by name.
  const PluginList& plugins() const { return plugins_; }
  std::vector<PluginInfo> infos() const;
  void set_plugins(PluginList plugins) { plugins_ = std::move(plugins); }

  // As choose_plugin, but for a checkpoint that no plugin serves in any way the error says what it is.
  std::shared_ptr<const Plugin> choose(const tf_checkpoint& checkpoint, const char* capability,
                                       const std::string& engine) const;

 private:
  PluginList plugins_;
};

}  // namespace tf::core
