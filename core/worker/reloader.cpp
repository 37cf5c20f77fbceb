#include "core/worker/reloader.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <utility>

#include "core/plugins/scan.h"
#include "core/util/error.h"
#include "core/util/log.h"
#include "core/worker/supervisor.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

// Looking, unlike inotify, also works on network folders and over a folder's being made anew.
constexpr std::chrono::milliseconds kWatchPeriod(250);
// A file that has been broken or missing for this long is not one that a linker is in the middle of.
constexpr double kPatienceSeconds = 5;

// The kernel refuses a read lease on such a file. It tells only the file's owner, and only of this machine.
bool is_open_for_writing(const fs::path& file) {
  const Descriptor opened(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  fcntl(opened.get(), F_SETSIG, SIGURG);  // the usual signal of a broken lease would end this process
  return fcntl(opened.get(), F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
}

}  // namespace

const char* name_of(PluginChange change) {
  constexpr std::array kNames = {"added", "swapped", "removed", "failed"};
  return kNames.at(static_cast<size_t>(change));
}

// The first look counts as a change, since the files may have had one while the models loaded.
Reloader::Reloader(Supervisor& supervisor, std::vector<fs::path> folders, const ReloadOptions& options)
    : supervisor_(supervisor), folders_(std::move(folders)), options_(options), thread_([this] { run(); }) {}

Reloader::~Reloader() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Reloader::request(const ReloadWish& wish, Answer answer) {
  const std::lock_guard lock(mutex_);
  if (waiting_.empty() || wish.is_rollback || waiting_.back().wish != wish) waiting_.push_back({wish, {}});
  if (answer) waiting_.back().answers.push_back(std::move(answer));
  wake_.notify_one();
}

void Reloader::run() {
  while (true) {
    std::unique_lock lock(mutex_);
    const auto has_work = [this] { return stopping_ || !waiting_.empty(); };
    if (options_.watch) {
      wake_.wait_for(lock, kWatchPeriod, has_work);
    } else {
      wake_.wait(lock, has_work);
    }
    if (stopping_) return;
    const bool is_asked = !waiting_.empty();
    const Request request = is_asked ? std::move(waiting_.front()) : Request();
    if (is_asked) waiting_.pop_front();
    lock.unlock();
    if (is_asked || files_have_settled()) serve(request, is_asked);
  }
}

void Reloader::serve(const Request& request, bool is_asked) {
  std::optional<ReloadReport> report;
  std::string error;
  try {
    report = request.wish.is_rollback ? roll_back(request.wish) : reload(request.wish.is_immediate, is_asked);
  } catch (const std::exception& failure) {
    error =
        request.wish.is_rollback ? failure.what() : fmt::format("the plugins cannot be reloaded: {}", failure.what());
    if (!request.wish.is_rollback) log_line(LogLevel::kError, error);
  }
  for (const Answer& answer : request.answers) answer(report ? &*report : nullptr, error);
}

ReloadReport Reloader::reload(bool is_immediate, bool is_asked) {
  loaded_stamp_ = stamp_files();
  has_put_off_ = false;
  const bool is_patient = !is_asked && steady_seconds() - changed_at_ < kPatienceSeconds;
  const Catalog& catalog = supervisor_.catalog();
  // A later file wins a name, and those whose files are gone come last.
  const std::vector<FoundFile> found = scan_plugin_folders(folders_);
  std::map<std::string, const FoundFile*> files;
  std::vector<std::string> order;
  for (const FoundFile& file : found) {
    if (!file.is_named_as_plugin()) continue;
    std::erase(order, file.path.stem());
    files[order.emplace_back(file.path.stem())] = &file;
    if (file.build) companions_.insert(file.build->info().companions.begin(), file.build->info().companions.end());
  }
  std::ranges::copy_if(catalog.order(), std::back_inserter(order),
                       [&](const auto& name) { return !files.contains(name); });

  std::vector<std::string> turns = order;
  const std::set<std::string> cut_short = std::exchange(cut_short_, {});
  std::stable_partition(turns.begin(), turns.end(), [&](const std::string& name) { return !cut_short.contains(name); });

  ReloadReport report;
  for (const std::string& name : turns) {
    const FoundFile* file = files.contains(name) ? files[name] : nullptr;
    const Build* build = file != nullptr && file->build ? &*file->build : nullptr;
    const KeptBuild old = catalog.find(name);
    if (file == nullptr && !old) continue;
    if (build != nullptr) {
      const PluginInfo& info = build->info();
      if (old && info.build_id == old->info.build_id && info.path == old->info.path) continue;
      if (!is_asked && catalog.is_set_aside(info)) continue;
    } else if (is_patient) {
      has_put_off_ = true;
      continue;
    }
    report[name] =
        update({name, build != nullptr ? build->keep() : nullptr, order, is_immediate},
               file != nullptr ? fs::absolute(file->path) : old->info.path, file != nullptr ? file->error : "", false);
    if (report[name].change == PluginChange::kFailed && is_superseded()) cut_short_.insert(name);
  }
  return report;
}

ReloadReport Reloader::roll_back(const ReloadWish& wish) {
  const Catalog& catalog = supervisor_.catalog();
  const auto [name, build] = catalog.former(wish.plugin);
  const KeptBuild named = build ? build : catalog.find(name);
  return {{name, update({name, build, catalog.order(), wish.is_immediate}, named ? named->info.path : "", "", true)}};
}

PluginReport Reloader::update(Replacement replacement, const fs::path& file, std::string error, bool is_rollback) {
  const std::string name = replacement.name;
  const KeptBuild build = replacement.build;
  const KeptBuild old = supervisor_.catalog().find(name);
  PluginReport report{PluginChange::kFailed, file, std::move(error), {}, {}};
  try {
    if (report.error.empty()) {
      report.replaced = supervisor_.replace(std::move(replacement), is_rollback, [this] { return is_superseded(); });
    }
  } catch (const std::exception& failure) {
    report.error = build || is_rollback ? failure.what() : fmt::format("its file is gone, and {}", failure.what());
  }
  if (!report.error.empty()) {
    log_warning("{} is not taken{}: {}", file.string(), old ? ", and the old build stays" : "", report.error);
    return report;
  }
  report.change = !old ? PluginChange::kAdded : build ? PluginChange::kSwapped : PluginChange::kRemoved;
  if (old) report.old_build_id = old->info.build_id;
  log_info("plugin {} is {}{}", name, is_rollback ? "rolled back" : name_of(report.change),
           build ? ": build " + short_id(build->info.build_id) : "");
  return report;
}

bool Reloader::files_have_settled() {
  const double now = steady_seconds();
  if (std::string stamp = stamp_files(); stamp != seen_stamp_) {
    seen_stamp_ = std::move(stamp);
    changed_at_ = now;
    return false;
  }
  if (seen_stamp_ == loaded_stamp_ && !(has_put_off_ && now - changed_at_ >= kPatienceSeconds)) return false;
  return std::ranges::none_of(watched_files(), [this](const fs::path& file) {
    return (file.extension() == ".so" || companions_.contains(file)) && is_open_for_writing(file);
  });
}

bool Reloader::is_superseded() {
  std::unique_lock lock(mutex_);
  const bool is_awaited = options_.watch || !waiting_.empty();
  const bool is_stopping = stopping_;
  lock.unlock();
  return is_stopping || (is_awaited && stamp_files() != loaded_stamp_);
}

// A folder that cannot be listed has nothing here, and the reload then says why.
std::vector<fs::path> Reloader::watched_files() const {
  std::vector<fs::path> files;
  try {
    files = list_plugin_files(folders_);
  } catch (const InputError&) {
    return {};
  }
  files.insert(files.end(), companions_.begin(), companions_.end());
  return files;
}

std::string Reloader::stamp_files() const {
  std::string stamp;
  for (const fs::path& file : watched_files()) {
    struct stat status {};
    if (stat(file.c_str(), &status) != 0) continue;
    stamp += fmt::format("{} {} {} {}.{}\n", file.string(), status.st_ino, status.st_size, status.st_ctim.tv_sec,
                         status.st_ctim.tv_nsec);
  }
  return stamp;
}

}  // namespace tf::core
