#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/plugins/build.h"

namespace tf::core {

struct FoundFile {
  std::filesystem::path path;
  std::optional<Build> build;
  std::string error;  // why there is no build

  bool is_named_as_plugin() const { return path.extension() == ".so"; }
};

// What lies in these folders, in their order and then by name. A file may stand for a folder, and one that does not
// exist has nothing.
std::vector<std::filesystem::path> list_plugin_files(const std::vector<std::filesystem::path>& folders);

// The same, read, and without the files that are another's companions.
std::vector<FoundFile> scan_plugin_folders(const std::vector<std::filesystem::path>& folders);

}  // namespace tf::core
