#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/models/reload/replace.h"

namespace tf::core {

// The server's copies of the builds that serve, and of those that served before. A new worker is loaded from here, so
// what has become of their files does not matter. Any thread may use it.
class Catalog {
 public:
  // A null build stands for a plugin that is not there.
  struct Former {
    std::string name;
    KeptBuild build;
  };

  // In the order of their rank.
  void start(const std::vector<KeptBuild>& builds);
  std::vector<KeptBuild> builds() const;
  std::vector<std::string> order() const;
  KeptBuild find(const std::string& name) const;

  // `served` counts the requests that have been answered so far.
  void take(const Replacement& replacement, uint64_t served);
  // The builds that a reload brought and that have yet to prove themselves, the newest first.
  std::vector<KeptBuild> unproven(uint64_t served) const;

  // What served before the plugin's last change; with no name, before the last change of all. Throws InputError.
  Former former(const std::optional<std::string>& name) const;
  // Goes back to it, and sets aside the build that it leaves.
  void roll_back(const Former& former);
  // The same after a fault. A new plugin may have the models of those removed since, so they come back.
  void fall_back(const std::string& name);

  // Only the last one of each plugin is remembered, until a reload takes any.
  void set_aside(const PluginInfo& build);
  bool is_set_aside(const PluginInfo& build) const;

 private:
  struct Entry {
    KeptBuild build;
    double arrived_at = 0;
    uint64_t served_before = 0;

    bool is_proven(uint64_t served) const;
  };

  mutable std::mutex mutex_;
  std::vector<std::string> order_;
  std::map<std::string, std::vector<Entry>> histories_;  // the last entry serves
  std::map<std::string, std::string> set_aside_;         // build ids
};

}  // namespace tf::core
