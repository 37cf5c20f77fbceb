#include "core/loader/private_copy.h"

#include <fmt/format.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <vector>

#include "core/error.h"

namespace tf::core {
namespace {

std::vector<std::string> candidate_folders() {
  std::vector<std::string> folders;
  const auto add_variable = [&](const char* name) {
    const char* value = std::getenv(name);
    if (value != nullptr && value[0] == '/') folders.emplace_back(value);
  };
  add_variable("TMPDIR");
  folders.insert(folders.end(), {"/tmp", "/var/tmp", "/dev/shm"});
  add_variable("XDG_RUNTIME_DIR");
  add_variable("HOME");
  return folders;
}

bool allows_code(const std::string& folder) {
  struct statvfs status {};
  return statvfs(folder.c_str(), &status) == 0 && (status.f_flag & ST_NOEXEC) == 0;
}

}  // namespace

PrivateCopy::PrivateCopy(const std::string& stem, std::string_view bytes) {
  static std::atomic<uint64_t> copies = 0;
  const std::vector<std::string> candidates = candidate_folders();
  for (const std::string& parent : candidates) {
    std::string folder = parent + "/tf-host-XXXXXX";
    if (!allows_code(parent) || mkdtemp(folder.data()) == nullptr) continue;
    folder_ = folder;
    path_ = folder_ / fmt::format("{}.{}.so", stem, ++copies);
    std::ofstream file(path_, std::ios::binary);
    file.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
    file.close();
    if (file) return;
    remove();
  }
  throw InputError(fmt::format("it cannot be copied: {} are all full, read-only or mounted noexec; set TMPDIR",
                               fmt::join(candidates, ", ")));
}

void PrivateCopy::remove() const noexcept {
  unlink(path_.c_str());
  rmdir(folder_.c_str());
}

}  // namespace tf::core
