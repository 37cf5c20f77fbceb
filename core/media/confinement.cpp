#include "core/media/confinement.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cstdint>
#include <cstdlib>
#include <future>
#include <system_error>

#include "core/util/ascii.h"
#include "core/util/descriptor.h"

namespace tf::core {
namespace {

// Those of Landlock's first version, which every later one knows.
constexpr uint64_t kEveryRight = 2 * LANDLOCK_ACCESS_FS_MAKE_SYM - 1;

// A path that does not exist is passed over.
void allow_reading(const Descriptor& rules, const std::filesystem::path& path) {
  const Descriptor place(open(path.c_str(), O_PATH | O_CLOEXEC));
  landlock_path_beneath_attr rule{LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE, place.get()};
  // libheif finds its decoders, and poppler its character maps, by listing a folder.
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    rule.allowed_access |= LANDLOCK_ACCESS_FS_READ_DIR;
  }
  if (place.is_open()) syscall(SYS_landlock_add_rule, rules.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

void confine_this_thread(const std::filesystem::path& program) {
  landlock_ruleset_attr forbidden{};
  forbidden.handled_access_fs = kEveryRight;
  const Descriptor rules(static_cast<int>(syscall(SYS_landlock_create_ruleset, &forbidden, sizeof(forbidden), 0)));
  if (!rules.is_open()) return;

  for (const char* path : {"/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib",
                           "/usr/share/poppler", "/etc/ld.so.cache"}) {
    allow_reading(rules, path);
  }
  allow_reading(rules, program);
  std::error_code ignored;
  allow_reading(rules, std::filesystem::canonical(program, ignored).parent_path().parent_path() / "lib");
  const char* variable = std::getenv("LD_LIBRARY_PATH");
  for (std::string_view folders = variable != nullptr ? variable : ""; !folders.empty();) {
    allow_reading(rules, take_until(folders, ':'));
  }

  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || syscall(SYS_landlock_restrict_self, rules.get(), 0) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot confine a process");
  }
}

}  // namespace

void start_confined(const std::filesystem::path& program, const std::function<void()>& start) {
  std::async(std::launch::async, [&] {
    confine_this_thread(program);
    start();
  }).get();
}

}  // namespace tf::core
