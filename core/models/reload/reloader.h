#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "core/models/options.h"
#include "core/models/reload/reload.h"

namespace tf::core {

// Reloads plugins on a thread of its own, when asked or when their files have changed. Any thread may call it.
class Reloader {
 public:
  // With the report, or with null and why there is none. Called on the reloader's thread.
  using Answer = std::function<void(const ReloadReport* report, const std::string& error)>;

  // The registry and the capabilities' holders outlive it.
  Reloader(PluginRegistry& registry, std::vector<ServedCapability> capabilities, const ReloadOptions& options);
  // Lets a reload that has begun end, and answers no others.
  ~Reloader();

  // Never waits. All who ask while one reload runs share the next.
  void request(Answer answer = {});

 private:
  void run();
  void reload(const std::vector<Answer>& answers);
  // Whether the files differ from those of the last reload, and have stood still since the last look.
  bool files_have_settled();
  std::string stamp_files() const;

  PluginRegistry& registry_;
  const std::vector<ServedCapability> capabilities_;
  const ReloadOptions options_;
  std::set<std::filesystem::path> companions_;  // all ever seen, since a broken build names none
  std::string loaded_stamp_;
  std::string seen_stamp_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Answer> waiting_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tf::core
