#include "core/plugins/private_copy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <link.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <system_error>
#include <vector>

#include "core/plugins/copy_folders.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

bool allows_code(const std::string& folder) {
  struct statvfs status {};
  return statvfs(folder.c_str(), &status) == 0 && (status.f_flag & ST_NOEXEC) == 0;
}

bool write(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  file.close();
  return !file.fail();
}

}  // namespace

PrivateCopy::PrivateCopy(const std::string& stem, std::string_view bytes) {
  static std::atomic<uint64_t> copies = 0;
  const std::vector<std::string> candidates = candidate_folders();
  for (const std::string& parent : candidates) {
    std::string folder = fmt::format("{}/{}XXXXXX", parent, copy_prefix(getpid()));
    if (!allows_code(parent) || mkdtemp(folder.data()) == nullptr) continue;
    folder_ = folder;
    path_ = folder_ / fmt::format("{}.{}.so", stem, ++copies);
    if (write(path_, bytes)) return;
    remove();
  }
  throw InputError(fmt::format("it cannot be copied: {} are all full, read-only or mounted noexec; set TMPDIR",
                               fmt::join(candidates, ", ")));
}

void PrivateCopy::add(const std::string& name, std::string_view bytes) const {
  if (!write(folder_ / name, bytes)) {
    throw InputError(fmt::format("it cannot be copied: {} is full; set TMPDIR", folder_.parent_path().string()));
  }
}

void PrivateCopy::remove() const noexcept {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

bool maps_library_from(const std::filesystem::path& folder) {
  std::string prefix = folder.string() + "/";
  const auto check = [](dl_phdr_info* library, size_t, void* wanted) {
    return std::string_view(library->dlpi_name).starts_with(*static_cast<std::string*>(wanted)) ? 1 : 0;
  };
  return dl_iterate_phdr(check, &prefix) != 0;
}

}  // namespace tf::core
