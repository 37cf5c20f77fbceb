#include "core/hub/blob.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <system_error>

#include "core/hub/checksum.h"
#include "core/util/descriptor.h"
#include "core/util/files.h"
#include "core/util/log.h"
#include "core/util/mapped_file.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const char* action, const fs::path& path) {
  throw InputError(fmt::format("cannot {} {}: {}", action, path.string(), std::generic_category().message(errno)));
}

Descriptor open_to_append(const fs::path& path) {
  Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (!file.is_open()) fail("write", path);
  return file;
}

// The same flock that huggingface_hub takes, some versions of which delete the file as they let go.
Descriptor take_lock(const fs::path& path, const std::string& name) {
  while (true) {
    Descriptor lock = open_to_append(path);
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) fail("lock", path);
      log_info("waiting for another download of {}", name);
      if (flock(lock.get(), LOCK_EX) != 0) continue;
    }
    struct stat facts {};
    if (fstat(lock.get(), &facts) != 0 || facts.st_nlink > 0) return lock;
  }
}

fs::path partial_blob(const CachedRepository& cache, const HubFile& file) {
  return cache.blob(file.etag + ".incomplete");
}

}  // namespace

uint64_t bytes_cached(const CachedRepository& cache, const HubFile& file) {
  if (fs::exists(cache.blob(file.etag))) return file.bytes;
  std::error_code absent;
  const uint64_t bytes = fs::file_size(partial_blob(cache, file), absent);
  return absent ? 0 : std::min(bytes, file.bytes);
}

void download_blob(const HubClient& hub, const CachedRepository& cache, const std::string& commit, const HubFile& file,
                   const std::function<void(uint64_t)>& on_progress) {
  const Descriptor lock = take_lock(cache.lock(file.etag), file.name);
  if (fs::exists(cache.blob(file.etag))) return on_progress(file.bytes);

  const fs::path path = partial_blob(cache, file);
  const Descriptor partial = open_to_append(path);
  uint64_t held = fs::file_size(path);
  const auto cut_to = [&](uint64_t bytes) {
    fs::resize_file(path, bytes);
    held = bytes;
  };
  const auto append = [&](uint64_t offset, std::string_view bytes) {
    if (offset > held || offset + bytes.size() > file.bytes) {
      throw InputError(fmt::format("the hub sent bytes of {} that were not asked for", file.name));
    }
    if (offset < held) cut_to(offset);
    if (!partial.write_all(bytes)) fail("write", path);
    held += bytes.size();
    on_progress(held);
  };
  const auto read_rest = [&] {
    if (held < file.bytes) hub.read(commit, file.name, held, append);
    if (held < file.bytes) throw PassingHubError(fmt::format("the hub sent only part of {}", file.name));
  };

  // What an earlier run left may be damaged, which earns one fresh start.
  for (bool resumed = held > 0;; resumed = false) {
    keep_trying(read_rest, [&] { return held; });
    if (held == file.bytes && fits_etag(MappedFile(path).bytes(), file.etag)) break;
    cut_to(0);
    if (!resumed) throw InputError(fmt::format("{} does not match its checksum, and was thrown away", file.name));
  }
  if (fsync(partial.get()) != 0) fail("write", path);
  fs::rename(path, cache.blob(file.etag));
}

}  // namespace tf::core
