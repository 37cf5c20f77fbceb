#include "core/util/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "core/util/error.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void throw_unreadable(const fs::path& path, int error_number) {
  const bool broken_link = error_number == ENOENT && has_entry(path);
  throw InputError(fmt::format("cannot read {}: {}", path.string(),
                               broken_link ? "it is a broken link; was the download cut short?"
                                           : std::generic_category().message(error_number)));
}

}  // namespace

Descriptor open_to_read(const fs::path& path) {
  // O_NONBLOCK keeps a named pipe from hanging us before it is refused.
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file.is_open()) throw_unreadable(path, errno);
  if (struct stat status{}; fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    throw InputError(fmt::format("cannot read {}: it is not a regular file", path.string()));
  }
  return file;
}

// Not through a mapping: the file may be rewritten under us, or be one of /proc's, which have no size.
std::string read_file(const fs::path& path) {
  const Descriptor file = open_to_read(path);
  std::string text;
  if (struct stat status{}; fstat(file.get(), &status) == 0) text.reserve(status.st_size);
  std::array<char, 65536> chunk{};
  while (true) {
    const ssize_t count = read(file.get(), chunk.data(), chunk.size());
    if (count == 0) return text;
    if (count > 0) {
      text.append(chunk.data(), static_cast<size_t>(count));
    } else if (errno != EINTR) {
      throw_unreadable(path, errno);
    }
  }
}

std::vector<fs::path> list_folder(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (!entry->path().filename().native().starts_with('.')) entries.push_back(entry->path());
  }
  if (error) throw_unreadable(folder, error.value());
  std::sort(entries.begin(), entries.end());
  return entries;
}

bool has_entry(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

}  // namespace tf::core
