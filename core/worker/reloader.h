#pragma once

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "core/models/options.h"
#include "core/models/reload/replace.h"

namespace tf::core {

class Supervisor;

enum class PluginChange : uint8_t { kAdded, kSwapped, kRemoved, kFailed };

const char* name_of(PluginChange change);

struct PluginReport {
  PluginChange change = PluginChange::kFailed;
  std::filesystem::path file;  // of the build that was tried, or removed
  std::string error;           // for kFailed
  std::string old_build_id;    // for kSwapped and kRemoved
  Replaced replaced;
};
using ReloadReport = std::map<std::string, PluginReport>;  // by name, without the plugins that are unchanged

struct ReloadWish {
  bool is_rollback = false;
  std::optional<std::string> plugin = {};  // to roll back; by default the one that changed last
  bool is_immediate = false;               // as Swappable::swap_to's

  bool operator==(const ReloadWish&) const = default;
};

// Reloads plugins on a thread of its own, when asked or when their files have changed. A reload brings the worker to
// what a fresh start would find in the folders, one plugin at a time, and a plugin that fails stays as it was. Any
// thread may call it.
class Reloader {
 public:
  // With the report, or with null and why there is none. Called on the reloader's thread.
  using Answer = std::function<void(const ReloadReport* report, const std::string& error)>;

  // The supervisor outlives it.
  Reloader(Supervisor& supervisor, std::vector<std::filesystem::path> folders, const ReloadOptions& options);
  // Lets a reload that has begun end, and answers no others.
  ~Reloader();

  // Never waits. Those who ask for the same reload while another runs share the next.
  void request(const ReloadWish& wish = {}, Answer answer = {});

 private:
  struct Request {
    ReloadWish wish;
    std::vector<Answer> answers;
  };

  void run();
  void serve(const Request& request, bool is_asked);
  ReloadReport reload(bool is_immediate, bool is_asked);
  ReloadReport roll_back(const ReloadWish& wish);
  // Unless `error` is empty, it is why the file gave no build, and nothing is tried.
  PluginReport update(Replacement replacement, const std::filesystem::path& file, std::string error, bool is_rollback);
  // Whether the files differ from those of the last reload, and have stood still since the last look.
  bool files_have_settled();
  bool is_superseded();
  std::vector<std::filesystem::path> watched_files() const;
  std::string stamp_files() const;

  Supervisor& supervisor_;
  const std::vector<std::filesystem::path> folders_;
  const ReloadOptions options_;
  std::set<std::filesystem::path> companions_;  // all ever seen, since a broken build names none
  std::string loaded_stamp_;
  std::string seen_stamp_;
  double changed_at_ = 0;
  bool has_put_off_ = false;         // a file that is broken or missing, since it may yet be written
  std::set<std::string> cut_short_;  // plugins whose trial gave way to the next reload, which tries them last

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Request> waiting_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tf::core
