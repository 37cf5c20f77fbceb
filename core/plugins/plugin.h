#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "abi/plugin.h"
#include "core/util/call_board.h"

namespace tf::core {

class Build;

struct PluginInfo {
  std::string name;      // the file's stem
  std::string build_id;  // SHA-256 of its bytes, in hex; its companions' hashes are folded in
  std::string description;
  std::filesystem::path path;
  std::vector<std::string> capabilities;
  std::vector<std::filesystem::path> companions;
};

// As the log shows it.
inline std::string short_id(const std::string& build_id) { return build_id.substr(0, 12); }

// One loaded build. It runs from a private copy, so the user's file may be overwritten at any time.
class Plugin {
 public:
  // These throw InputError saying why it is no plugin for this host.
  explicit Plugin(const std::filesystem::path& file);
  explicit Plugin(const Build& build);
  ~Plugin();

  const PluginInfo& info() const { return info_; }
  // For a call that does no work on weights.
  Callee callee() const { return {build_key(info_.build_id)}; }
  // Where it was loaded from; the folder is gone by now.
  const std::filesystem::path& copy_folder() const { return copy_folder_; }
  // Null when the plugin has no such table.
  const void* capability(const char* id) const;
  // Why the plugin does not serve `id` for this checkpoint; nothing if it does.
  std::optional<std::string> refusal(const tf_checkpoint& checkpoint, const char* id) const;

 private:
  struct Library;

  Plugin(PluginInfo info, const std::filesystem::path& copy);

  PluginInfo info_;
  std::filesystem::path copy_folder_;
  tf_host host_{};
  std::unique_ptr<Library> library_;
  const tf_plugin* table_ = nullptr;
};

}  // namespace tf::core
