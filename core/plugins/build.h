#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/plugins/library_image.h"
#include "core/plugins/plugin.h"
#include "core/plugins/private_copy.h"

namespace tf::core {

// A Build as plain data, which outlasts its files and can go to another process.
struct BuildFiles {
  PluginInfo info;
  std::string image;
  std::vector<std::pair<std::string, std::string>> companions;  // each one's name and image
};
using KeptBuild = std::shared_ptr<const BuildFiles>;

// A plugin's file and its companions, as they were when read. A companion is a library that the plugin, or another
// companion, links and finds through an $ORIGIN entry of its rpath. None of their code has run.
class Build {
 public:
  // Throws InputError if any of them is not a whole library.
  explicit Build(const std::filesystem::path& file);
  explicit Build(const BuildFiles& files);

  KeptBuild keep() const;

  // All but the description and the capabilities.
  const PluginInfo& info() const { return info_; }

  // Ready to load. Its companions have names that no other build's have, for the dynamic linker would answer a name
  // that it knows with the library that it already has.
  std::unique_ptr<PrivateCopy> copy() const;

 private:
  struct Companion {
    std::string name;  // as it is linked
    LibraryImage image;
  };

  void add_companions(const LibraryImage& of, const std::filesystem::path& file,
                      std::vector<std::filesystem::path> folders);

  PluginInfo info_;
  LibraryImage image_;
  std::vector<Companion> companions_;
};

}  // namespace tf::core
