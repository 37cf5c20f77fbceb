#include "core/plugins/copy_folders.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "core/util/memory.h"

namespace tf::core {

namespace fs = std::filesystem;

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

std::string copy_prefix(pid_t process) { return fmt::format("tf-host-copy-{}-", process); }

void remove_copies_of(pid_t process) noexcept {
  unless_out_of_memory([&] {
    const std::string prefix = copy_prefix(process);
    for (const std::string& parent : candidate_folders()) {
      std::error_code error;
      for (fs::directory_iterator entry(parent, error), end; !error && entry != end; entry.increment(error)) {
        if (!entry->path().filename().native().starts_with(prefix)) continue;
        struct stat status {};
        if (lstat(entry->path().c_str(), &status) == 0 && status.st_uid == geteuid()) fs::remove_all(*entry, error);
      }
    }
  });
}

}  // namespace tf::core
