#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "core/loader/plugin.h"

namespace tf::core {

// The plugins of some folders. It never changes once made, so any thread may read it.
class PluginRegistry {
 public:
  // Loads each folder's *.so files (a file may stand for a folder). One that cannot be loaded is named in the log and
  // skipped. A later folder wins a name. Throws InputError for a folder that does not exist.
  explicit PluginRegistry(const std::vector<std::filesystem::path>& folders);

  // In the order of their folders, then by name.
  const std::vector<std::shared_ptr<const Plugin>>& plugins() const { return plugins_; }

  // The last plugin that serves `capability` for the checkpoint, or the one named `engine` if that is not empty.
  // Throws InputError with each plugin's reason when there is none.
  std::shared_ptr<const Plugin> choose(const tf_checkpoint& checkpoint, const char* capability,
                                       const std::string& engine) const;

 private:
  void add(const std::filesystem::path& file);

  std::vector<std::shared_ptr<const Plugin>> plugins_;
};

}  // namespace tf::core
