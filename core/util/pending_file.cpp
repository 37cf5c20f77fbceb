#include "core/util/pending_file.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "core/util/error.h"
#include "core/util/files.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

InputError unwritable(const fs::path& path, int error_number) {
  return InputError(fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(error_number)));
}

// Closes the file, and returns 0 or the first errno.
int fill(std::FILE* file, std::string_view bytes, bool durably) {
  const bool written = std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size() && std::fflush(file) == 0 &&
                       (!durably || fsync(fileno(file)) == 0);
  const int error_number = written ? 0 : errno;
  return std::fclose(file) != 0 && written ? errno : error_number;
}

}  // namespace

PendingFile::PendingFile(fs::path path) : path_(std::move(path)) {
  if (is_folder(path_)) throw unwritable(path_, EISDIR);
  std::error_code ignored;
  is_stream_ = fs::is_other(fs::status(path_, ignored));
  if (is_stream_) return;
  // Through a link, its target is replaced.
  if (fs::path target = fs::canonical(path_, ignored); !target.empty()) path_ = std::move(target);
  if (access(fs::absolute(path_).parent_path().c_str(), W_OK) != 0) throw unwritable(path_, errno);
}

void PendingFile::write(std::string_view bytes) const {
  const std::string part = is_stream_ ? path_.string() : fmt::format("{}.{}.part", path_.string(), getpid());
  std::FILE* file = std::fopen(part.c_str(), is_stream_ ? "we" : "wxe");
  if (file == nullptr) throw unwritable(path_, errno);
  int error_number = fill(file, bytes, !is_stream_);
  if (!is_stream_ && error_number == 0 && std::rename(part.c_str(), path_.c_str()) != 0) error_number = errno;
  if (error_number == 0) return;
  if (!is_stream_) std::remove(part.c_str());
  throw unwritable(path_, error_number);
}

}  // namespace tf::core
