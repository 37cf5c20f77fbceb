#include "core/plugins/scan.h"

#include <algorithm>
#include <span>
#include <system_error>

#include "core/util/error.h"
#include "core/util/files.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

bool is_among(const fs::path& path, std::span<const fs::path> others) {
  return std::ranges::any_of(others, [&](const fs::path& other) {
    std::error_code ignored;
    return fs::equivalent(path, other, ignored);
  });
}

}  // namespace

std::vector<fs::path> list_plugin_files(const std::vector<fs::path>& folders) {
  std::vector<fs::path> files;
  for (auto folder = folders.begin(); folder != folders.end(); ++folder) {
    if (!has_entry(*folder) || is_among(*folder, {folder + 1, folders.end()})) continue;
    if (!is_folder(*folder)) {
      files.push_back(*folder);
      continue;
    }
    for (const fs::path& entry : list_folder(*folder)) {
      // A build tree keeps its own scripts beside the plugins.
      if (!is_folder(entry) && entry.extension() != ".cmake" && entry.filename() != "Makefile") files.push_back(entry);
    }
  }
  return files;
}

std::vector<FoundFile> scan_plugin_folders(const std::vector<fs::path>& folders) {
  std::vector<FoundFile> found;
  std::vector<fs::path> companions;
  for (const fs::path& path : list_plugin_files(folders)) {
    FoundFile& file = found.emplace_back();
    file.path = path;
    try {
      if (!file.is_named_as_plugin()) throw InputError("it is no plugin: its name does not end in .so");
      const std::vector<fs::path>& own = file.build.emplace(path).info().companions;
      companions.insert(companions.end(), own.begin(), own.end());
    } catch (const InputError& error) {
      file.error = error.what();
    }
  }
  std::erase_if(found, [&](const FoundFile& file) { return is_among(file.path, companions); });
  return found;
}

}  // namespace tf::core
