#include "core/models/reload/reloader.h"

#include <sys/stat.h>

#include <chrono>
#include <optional>
#include <utility>

#include "core/plugins/scan.h"
#include "core/util/error.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

// Looking, unlike inotify, also works on network folders and over a folder's being made anew.
constexpr std::chrono::milliseconds kWatchPeriod(250);

}  // namespace

// The first look counts as a change, since the files may have had one while the models loaded.
Reloader::Reloader(PluginRegistry& registry, std::vector<ServedCapability> capabilities, const ReloadOptions& options)
    : registry_(registry), capabilities_(std::move(capabilities)), options_(options), thread_([this] { run(); }) {}

Reloader::~Reloader() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Reloader::request(Answer answer) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(answer));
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
    const std::vector<Answer> answers = std::exchange(waiting_, {});
    lock.unlock();
    if (!answers.empty() || files_have_settled()) reload(answers);
  }
}

void Reloader::reload(const std::vector<Answer>& answers) {
  loaded_stamp_ = stamp_files();
  std::optional<ReloadReport> report;
  std::string error;
  try {
    report = reload_plugins(registry_, capabilities_, std::chrono::duration<double>(options_.trial_seconds));
    companions_.insert(report->companions.begin(), report->companions.end());
  } catch (const std::exception& failure) {
    error = fmt::format("the plugins cannot be reloaded: {}", failure.what());
    log_line(LogLevel::kError, error);
  }
  for (const Answer& answer : answers) {
    if (answer) answer(report ? &*report : nullptr, error);
  }
}

bool Reloader::files_have_settled() {
  const std::string before = std::exchange(seen_stamp_, stamp_files());
  return seen_stamp_ == before && seen_stamp_ != loaded_stamp_;
}

std::string Reloader::stamp_files() const {
  std::vector<std::filesystem::path> files;
  try {
    files = list_plugin_files(registry_.folders());
  } catch (const InputError& error) {
    return error.what();
  }
  files.insert(files.end(), companions_.begin(), companions_.end());
  std::string stamp;
  for (const std::filesystem::path& file : files) {
    struct stat status {};
    if (stat(file.c_str(), &status) != 0) continue;
    stamp += fmt::format("{} {} {} {}.{}\n", file.string(), status.st_ino, status.st_size, status.st_ctim.tv_sec,
                         status.st_ctim.tv_nsec);
  }
  return stamp;
}

}  // namespace tf::core
