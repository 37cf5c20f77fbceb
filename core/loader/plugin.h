#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "abi/plugin.h"

namespace tf::core {

struct PluginInfo {
  std::string name;      // the file's stem
  std::string build_id;  // SHA-256 of its bytes, in hex
  std::string description;
  std::filesystem::path path;
  std::vector<std::string> capabilities;
};

// One loaded build. It runs from a private copy, so the user's file may be overwritten at any time.
class Plugin {
 public:
  // Throws InputError saying why `file` is no plugin for this host.
  explicit Plugin(const std::filesystem::path& file);
  ~Plugin();

  const PluginInfo& info() const { return info_; }
  // Null when the plugin has no such table.
  const void* capability(const char* id) const { return table_->capability(id); }
  // Why the plugin does not serve `id` for this checkpoint; nothing if it does.
  std::optional<std::string> refusal(const tf_checkpoint& checkpoint, const char* id) const;

 private:
  struct Library;

  PluginInfo info_;
  tf_host host_{};
  std::unique_ptr<Library> library_;
  const tf_plugin* table_ = nullptr;
};

}  // namespace tf::core
