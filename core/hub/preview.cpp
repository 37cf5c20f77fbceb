#include "core/hub/preview.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <system_error>

#include "core/checkpoint/gguf_file.h"
#include "core/checkpoint/safetensors.h"
#include "core/hub/checksum.h"
#include "core/hub/jobs.h"
#include "core/text/normalizer.h"
#include "core/util/bytes.h"
#include "core/util/files.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kFirstReadBytes = uint64_t{64} << 10;
constexpr uint64_t kMaxDocumentBytes = 256 * kMiB;

void write(const fs::path& path, const std::string& bytes) {
  if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush)) {
    throw InputError(fmt::format("cannot write {}; set TMPDIR", path.string()));
  }
}

// A GGUF does not say how long its header is. Any other fault is told when the checkpoint is opened.
bool ends_inside_header(const fs::path& path) {
  try {
    if (path.extension() == ".gguf") {
      const GgufFile file(path);
    } else {
      const SafetensorsFile file(path);
    }
    return false;
  } catch (const InputError& error) {
    return error.code() == kHeaderIsCut;
  }
}

}  // namespace

// It is laid out as the cache is, since a checkpoint's name comes from there.
Preview::Preview(const CachedRepository& cache, std::string commit) : cache_(cache), commit_(std::move(commit)) {
  std::string folder = fs::canonical(fs::temp_directory_path()) / "tf-host-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    throw InputError(fmt::format("cannot make {}: {}; set TMPDIR", folder, std::generic_category().message(errno)));
  }
  folder_ = folder;
  snapshot_ = folder_ / cache.snapshot(commit_).lexically_relative(cache.folder().parent_path());
  fs::create_directories(snapshot_);
  if (!is_folder(cache.snapshot(commit_))) return;
  for (const std::string& name : cache.files(commit_)) {
    fs::create_directories((snapshot_ / name).parent_path());
    fs::create_symlink(cache.snapshot(commit_) / name, snapshot_ / name);
  }
}

Preview::~Preview() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

void Preview::add(const HubClient& hub, const std::vector<HubFile>& files) const {
  run_jobs(files.size(), [&](size_t i, const auto&) { add(hub, files[i]); });
}

void Preview::add(const HubClient& hub, const HubFile& file) const {
  const fs::path path = snapshot_ / file.name;
  if (has_entry(path)) return;
  fs::create_directories(path.parent_path());
  if (fs::exists(cache_.blob(file.etag))) return fs::create_symlink(cache_.blob(file.etag), path);

  std::string start;
  const auto read_to = [&](uint64_t bytes) {
    keep_trying([&] { hub.read_start(commit_, file, std::min(bytes, file.bytes), start); });
    write(path, start);
  };
  if (path.extension() == ".json" || path.extension() == ".jinja") {
    // One so large is a log or a data set, which nothing reads.
    if (file.bytes > kMaxDocumentBytes) return;
    read_to(file.bytes);
    if (!fits_etag(start, file.etag)) throw InputError(file.name + " does not match its checksum");
    return;
  }
  read_to(kFirstReadBytes);
  while (start.size() < file.bytes && ends_inside_header(path)) read_to(4 * start.size());
  fs::resize_file(path, file.bytes);
}

std::string Preview::reworded(std::string_view message, const std::string& name) const {
  return replace_all(message, {snapshot_.string(), name});
}

}  // namespace tf::core
