#include "core/hub/download.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <numeric>

#include "core/hub/blob.h"
#include "core/hub/jobs.h"
#include "core/hub/settings.h"
#include "core/util/bytes.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// One line that is redrawn on a terminal, or else a line in the log now and then.
class Progress {
 public:
  Progress(std::string title, uint64_t done, uint64_t total) : title_(std::move(title)), first_(done), total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (drawn_) std::fputs("\r\033[K", stderr);
  }

  void show(uint64_t done) {
    const Clock::time_point now = Clock::now();
    const bool on_terminal = isatty(STDERR_FILENO) != 0;
    if (!hub_shows_progress() || (!on_terminal && now - logged_ < 10s)) return;
    logged_ = now;
    const double seconds = std::chrono::duration<double>(now - started_).count();
    const auto speed = static_cast<uint64_t>(static_cast<double>(done - std::min(done, first_)) / seconds);
    const std::string state = fmt::format("{}%, {} of {}, {}/s", 100 * done / std::max<uint64_t>(total_, 1),
                                          format_bytes(done), format_bytes(total_), format_bytes(speed));
    if (!on_terminal) return log_info("{}: {}", title_, state);
    fmt::print(stderr, "\033[K{}\r", state);
    drawn_ = true;
  }

 private:
  std::string title_;
  uint64_t first_;
  uint64_t total_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point logged_ = started_;
  bool drawn_ = false;
};

}  // namespace

std::vector<HubFile> describe_missing(const HubClient& hub, const CachedRepository& cache, const std::string& commit,
                                      std::vector<std::string> names) {
  std::erase_if(names, [&](const std::string& name) { return fs::exists(cache.snapshot(commit) / name); });
  std::vector<HubFile> files(names.size());
  run_jobs(files.size(),
           [&](size_t i, const auto&) { keep_trying([&] { files[i] = hub.describe(commit, names[i]); }); });
  return files;
}

uint64_t bytes_to_download(const CachedRepository& cache, const std::vector<HubFile>& files) {
  uint64_t bytes = 0;
  for (const HubFile& file : files) bytes += file.bytes - bytes_cached(cache, file);
  return bytes;
}

void check_room(const CachedRepository& cache, uint64_t bytes) {
  fs::path folder = cache.folder();
  while (!fs::exists(folder)) folder = folder.parent_path();
  const fs::space_info space = fs::space(folder);
  // Some network file systems report no size at all.
  if (space.capacity == 0 || bytes <= space.available) return;
  throw InputError(fmt::format("it needs {}, and {} has {} free; HF_HOME moves the cache", format_bytes(bytes),
                               cache.folder().parent_path().string(), format_bytes(space.available)));
}

void download_files(const HubClient& hub, const CachedRepository& cache, const std::string& commit,
                    const std::vector<HubFile>& files, const std::string& title) {
  if (files.empty()) return;
  std::vector<std::atomic<uint64_t>> held(files.size());
  const auto done = [&] { return std::accumulate(held.begin(), held.end(), uint64_t{0}); };
  uint64_t total = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    held[i] = bytes_cached(cache, files[i]);
    total += files[i].bytes;
  }
  cache.create_folders();
  log_info("downloading {} of {} into {}", format_bytes(total - done()), title, cache.folder().parent_path().string());

  Progress progress(title, done(), total);
  const auto download = [&](size_t i, const std::atomic<bool>& failed) {
    download_blob(hub, cache, commit, files[i], [&](uint64_t bytes) {
      if (failed) throw InputError("another file failed");
      held[i] = bytes;
    });
  };
  run_jobs(files.size(), download, [&] { progress.show(done()); });
  // Only now, so that an interrupted download leaves nothing that passes for a model.
  for (const HubFile& file : files) cache.link(commit, file.name, file.etag);
}

}  // namespace tf::core
