#include "host/cli/new_plugin.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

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

// Texts by file name.
using Files = std::map<std::string, std::string>;

bool is_code(const fs::path& file) { return file.extension() == ".cpp" || file.extension() == ".h"; }

Files template_files(const fs::path& home) {
  Files files;
  for (const fs::path& file : fs::directory_iterator(home / "template")) files[file.stem()] = core::read_file(file);
  return files;
}

// The shipped plugin's code, made into a template.
Files shipped_code(const fs::path& home, const std::string& plugin) {
  std::set<std::string> offered;
  for (const fs::path& folder : fs::directory_iterator(home / "sources")) offered.insert(folder.filename());
  if (!offered.contains(plugin)) {
    throw InputError(fmt::format("--from takes {}, not '{}'", fmt::join(offered, " or "), plugin));
  }
  Files files;
  for (const fs::path& file : fs::directory_iterator(home / "sources" / plugin)) {
    if (!is_code(file)) continue;
    std::string& text = files[file.filename()] = core::read_file(file);
    replace_all(text, fmt::format("#include \"plugins/{}/", plugin), "#include \"");
    constexpr std::string_view kFamily = "{TF_PROPERTY_FAMILY, \"";
    if (const size_t found = text.find(kFamily); found != std::string::npos) {
      const size_t first = found + kFamily.size();
      text.replace(first, text.find('"', first) - first, "@NAME@");
    }
  }
  return files;
}

Files project_files(const fs::path& home, const std::string& name, const std::string& from) {
  Files files = template_files(home);
  const bool copied = !from.empty();
  if (copied) {
    std::erase_if(files, [](const auto& file) { return is_code(file.first); });
    files.merge(shipped_code(home, from));
  }
  std::vector<std::string> sources;
  for (const auto& [file, text] : files) {
    if (file.ends_with(".cpp")) sources.push_back(file);
  }
  for (auto& [file, text] : files) {
    replace_all(text, "@SOURCES@", fmt::to_string(fmt::join(sources, " ")));
    replace_all(text, "@SERVES@", copied ? "what the plugin " + from + " does" : "the bundled model");
    replace_all(text, "@CHECKED_MODEL@", copied ? "" : R"( --model "@TF_HOME@/models/demo")");
    replace_all(text, "@SERVED_MODEL@", copied ? " --model MODEL" : "");
    replace_all(text, "@NAME@", name);
    replace_all(text, "@TF_HOME@", home);
  }
  return files;
}

}  // namespace

void new_plugin(const fs::path& home, const fs::path& folder, const std::string& from) {
  const fs::path whole = fs::absolute(folder).lexically_normal();
  const std::string name = (whole.has_filename() ? whole : whole.parent_path()).filename();
  check_name(name);
  if (core::has_entry(whole) && !(core::is_folder(whole) && fs::is_empty(whole))) {
    throw InputError(fmt::format("{} exists already", folder.string()));
  }
  const Files files = project_files(home, name, from);
  fs::create_directories(whole);
  for (const auto& [file_name, text] : files) {
    const fs::path path = whole / file_name;
    std::ofstream file(path);
    if (!(file << text << std::flush)) throw InputError(fmt::format("{} could not be written", path.string()));
  }
  std::string quoted = folder.string();
  replace_all(quoted, "'", R"('\'')");
  fmt::print("Wrote the plugin {}. Build and serve it with:\n\n", name);
  fmt::print("  cd '{}'\n  cmake -B build && cmake --build build\n  tf-host --plugin build/plugins{}\n", quoted,
             from.empty() ? "" : " --model MODEL");
}

}  // namespace tf::host
