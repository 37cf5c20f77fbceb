#include "host/cli/new_plugin.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>
#include <string>
#include <string_view>

#include "core/util/error.h"
#include "core/util/files.h"

namespace tf::host {
namespace {

namespace fs = std::filesystem;
using core::InputError;

// The name is also a CMake target's.
void check_name(const std::string& name) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  if (name.empty() || name.front() == '-' || !std::ranges::all_of(name, allowed)) {
    throw InputError(fmt::format("a plugin's name is made of letters, digits, _ and -, which '{}' is not", name));
  }
  constexpr std::array<std::string_view, 9> kTaken = {"all",    "clean",   "help",   "install",    "preinstall",
                                                      "tf_abi", "tf_json", "tf_sdk", "tf_sdk_blas"};
  if (std::ranges::count(kTaken, name) > 0) throw InputError(fmt::format("CMake has a target '{}' already", name));
}

void replace_all(std::string& text, std::string_view mark, const std::string& value) {
  for (size_t at = 0; (at = text.find(mark, at)) != std::string::npos; at += value.size()) {
    text.replace(at, mark.size(), value);
  }
}

}  // namespace

void new_plugin(const fs::path& home, const fs::path& folder) {
  const fs::path whole = fs::absolute(folder).lexically_normal();
  const std::string name = (whole.has_filename() ? whole : whole.parent_path()).filename();
  check_name(name);
  if (core::has_entry(whole) && !(core::is_folder(whole) && fs::is_empty(whole))) {
    throw InputError(fmt::format("{} exists already", folder.string()));
  }
  const fs::directory_iterator sources(home / "template");
  fs::create_directories(whole);
  for (const fs::directory_entry& source : sources) {
    std::string text = core::read_file(source.path());
    replace_all(text, "@NAME@", name);
    replace_all(text, "@TF_HOME@", home);
    const fs::path path = whole / source.path().stem();
    std::ofstream file(path);
    if (!(file << text << std::flush)) throw InputError(fmt::format("{} could not be written", path.string()));
  }
  std::string quoted = folder.string();
  replace_all(quoted, "'", R"('\'')");
  fmt::print("Wrote the plugin {}. Build and serve it with:\n\n", name);
  fmt::print("  cd '{}'\n  cmake -B build && cmake --build build\n  tf-host --plugin build/plugins\n", quoted);
}

}  // namespace tf::host
