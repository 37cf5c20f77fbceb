#include "core/hub/settings.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "core/util/ascii.h"
#include "core/util/error.h"
#include "core/util/files.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

std::string first_set(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

bool is_on(std::initializer_list<const char*> variables) {
  const std::string value = lower_ascii(first_set(variables));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

// A service's or container's settings pass through no shell that would expand "~".
std::optional<fs::path> path_in(std::initializer_list<const char*> variables) {
  const std::string value = first_set(variables);
  if (value.empty()) return std::nullopt;
  return value.starts_with("~/") ? first_set({"HOME"}) + value.substr(1) : value;
}

std::optional<fs::path> in_hub_home(const char* name) {
  if (const auto home = path_in({"HF_HOME"})) return *home / name;
  if (const auto caches = path_in({"XDG_CACHE_HOME"})) return *caches / "huggingface" / name;
  if (const auto home = path_in({"HOME"})) return *home / ".cache" / "huggingface" / name;
  return std::nullopt;
}

}  // namespace

std::optional<fs::path> hub_cache_folder() {
  const std::optional<fs::path> given = path_in({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return given ? given : in_hub_home("hub");
}

std::string hub_endpoint() {
  const std::string given = first_set({"HF_ENDPOINT"});
  return given.empty() ? "https://huggingface.co" : given.substr(0, given.find_last_not_of('/') + 1);
}

std::string hub_token() {
  if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  std::string text = first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  std::optional<fs::path> file = path_in({"HF_TOKEN_PATH"});
  if (!file) file = in_hub_home("token");
  if (text.empty() && file && has_entry(*file)) text = read_file(*file);
  const std::string_view token = trim_ascii(text);
  if (std::any_of(token.begin(), token.end(), [](unsigned char c) { return c <= ' ' || c > '~'; })) {
    throw InputError("the Hugging Face token holds a space or another character that no token has");
  }
  return std::string(token);
}

bool hub_is_offline() { return is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }

bool hub_shows_progress() { return !is_on({"HF_HUB_DISABLE_PROGRESS_BARS"}); }

}  // namespace tf::core
