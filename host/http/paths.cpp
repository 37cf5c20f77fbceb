#include "host/http/paths.h"

#include <algorithm>

#include "core/util/ascii.h"

namespace tf::http {
namespace {

// The first words of the clients' routes.
constexpr std::string_view kVersioned[] = {"chat",     "completions", "embeddings", "images",
                                           "messages", "models",      "responses"};
constexpr std::string_view kUnversioned[] = {"detokenize", "health", "tokenize", "tokenizer_info"};

}  // namespace

std::string usual_path(std::string_view target) {
  target = target.substr(0, target.find('?'));
  std::string_view rest = target;
  std::string_view first;
  while (!rest.empty() && (first.empty() || first == "v1")) first = core::take_until(rest, '/');
  const bool is_versioned = std::ranges::count(kVersioned, first) != 0;
  if (!is_versioned && std::ranges::count(kUnversioned, first) == 0) return std::string(target);

  std::string path = (is_versioned ? "/v1/" : "/") + std::string(first);
  // A model's id may hold any slashes.
  if (first == "models" && !rest.empty()) return path.append("/").append(rest);
  while (!rest.empty()) {
    if (const std::string_view word = core::take_until(rest, '/'); !word.empty()) path.append("/").append(word);
  }
  return path;
}

}  // namespace tf::http
