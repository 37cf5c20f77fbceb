#include "core/hub/hub_id.h"

#include <algorithm>
#include <cctype>
#include <iterator>

#include "core/util/ascii.h"
#include "core/util/files.h"

namespace tf::core {
namespace {

// The cache joins the two parts with "--".
bool is_repository_part(std::string_view text) {
  return is_plain_name(text) && text.front() != '-' && text.back() != '-' &&
         text.find("--") == std::string_view::npos && text.find("..") == std::string_view::npos;
}

// It becomes a path in the cache: "v1.0", "refs/pr/7".
bool is_revision(std::string_view text) {
  if (text.ends_with('/')) return false;
  do {
    if (!is_plain_name(take_until(text, '/'))) return false;
  } while (!text.empty());
  return true;
}

}  // namespace

bool is_plain_name(std::string_view text) {
  constexpr size_t kLongest = 128;
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
  return !text.empty() && text.size() <= kLongest && text.front() != '.' && text.back() != '.' &&
         std::all_of(text.begin(), text.end(), allowed);
}

std::optional<HubId> parse_hub_id(std::string_view text) {
  const auto take_part = [&] {
    const std::string_view part = text.substr(0, text.find_first_of("@:"));
    text.remove_prefix(part.size());
    return part;
  };
  HubId id{std::string(take_part()), {}, {}};
  std::string_view name = id.repository;
  const std::string_view owner = take_until(name, '/');
  if (!is_repository_part(owner) || !is_repository_part(name)) return std::nullopt;
  while (!text.empty()) {
    const bool is_quant = text.front() == ':';
    text.remove_prefix(1);
    std::string& field = is_quant ? id.quant : id.revision;
    if (!field.empty()) return std::nullopt;
    field = take_part();
    if (!(is_quant ? is_plain_name(field) : is_revision(field))) return std::nullopt;
  }
  return id;
}

bool looks_like_path(const HubId& id) {
  constexpr std::string_view kUsualFolders[] = {"build", "checkpoints", "data",    "model",  "models",
                                                "out",   "output",      "outputs", "weights"};
  if (!id.quant.empty()) return false;
  const std::string owner = id.repository.substr(0, id.repository.find('/'));
  return has_entry(owner) || id.repository.ends_with(".gguf") || id.repository.ends_with(".safetensors") ||
         std::find(std::begin(kUsualFolders), std::end(kUsualFolders), owner) != std::end(kUsualFolders);
}

}  // namespace tf::core
