#include "core/model/hub_cache.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <utility>

#include "core/util/files.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> hub_cache_folder() {
  constexpr std::pair<const char*, const char*> kPlaces[] = {{"HF_HUB_CACHE", ""},
                                                             {"HUGGINGFACE_HUB_CACHE", ""},
                                                             {"HF_HOME", "hub"},
                                                             {"XDG_CACHE_HOME", "huggingface/hub"},
                                                             {"HOME", ".cache/huggingface/hub"}};
  for (const auto& [variable, below] : kPlaces) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return fs::path(value) / below;
  }
  return std::nullopt;
}

}  // namespace

bool is_hub_id(const std::string& text) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '/';
  };
  return std::count(text.begin(), text.end(), '/') == 1 && std::all_of(text.begin(), text.end(), allowed) &&
         text.front() != '/' && text.front() != '.' && text.back() != '/';
}

std::optional<fs::path> find_in_hub_cache(const std::string& hub_id) {
  const std::optional<fs::path> cache = hub_cache_folder();
  if (!cache || !is_hub_id(hub_id)) return std::nullopt;
  const size_t slash = hub_id.find('/');
  fs::path repository = *cache / ("models--" + hub_id.substr(0, slash) + "--" + hub_id.substr(slash + 1));
  if (!is_folder(repository / "snapshots")) return std::nullopt;
  return repository;
}

}  // namespace tf::core
