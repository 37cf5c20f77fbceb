#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/plugins/plugin.h"

namespace tf::core {

using PluginList = std::vector<std::shared_ptr<const Plugin>>;

// The last plugin that serves `capability` for the checkpoint, or the one named `engine` if that is not empty. Throws
// InputError with each plugin's reason when there is none.
std::shared_ptr<const Plugin> choose_plugin(const PluginList& plugins, const tf_checkpoint& checkpoint,
                                            const char* capability, const std::string& engine);

// The plugins of some folders. Once it serves, it is the reloader's, and other threads may call only `infos` and
// `for_each`.
class PluginRegistry {
 public:
  // Loads each folder's *.so files (a file may stand for a folder). One that cannot be loaded is named in the log and
  // skipped. A later folder wins a name. Throws InputError for a folder that does not exist.
  explicit PluginRegistry(const std::vector<std::filesystem::path>& folders);

  const std::vector<std::filesystem::path>& folders() const { return folders_; }
  // In the order of their folders, then by name.
  const PluginList& plugins() const { return plugins_; }
  std::vector<PluginInfo> infos() const;
  // No plugin is unloaded meanwhile, so `visit` must be quick.
  template <typename Visit>
  void for_each(Visit visit) const {
    const std::lock_guard lock(mutex_);
    for (const auto& plugin : plugins_) visit(*plugin);
  }
  void set_plugins(PluginList plugins);

  // As choose_plugin, but for a checkpoint that no plugin serves in any way the error says what it is.
  std::shared_ptr<const Plugin> choose(const tf_checkpoint& checkpoint, const char* capability,
                                       const std::string& engine) const;

 private:
  const std::vector<std::filesystem::path> folders_;
  mutable std::mutex mutex_;
  PluginList plugins_;
};

}  // namespace tf::core
