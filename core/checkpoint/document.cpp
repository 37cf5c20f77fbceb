#include "core/checkpoint/document.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/parser.hpp>
#include <boost/json/value.hpp>

#include "core/util/error.h"
#include "core/util/files.h"

namespace tf::core {
namespace {

std::string replace_non_finite_numbers(std::string_view json) {
  constexpr std::string_view kInfinity = "Infinity";
  constexpr std::string_view kNan = "NaN";
  std::string valid;
  valid.reserve(json.size());
  size_t copied = 0;
  bool in_string = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++i;
    } else if (c == 'I' || c == 'N') {
      const std::string_view word = c == 'I' ? kInfinity : kNan;
      if (!json.substr(i).starts_with(word)) continue;
      valid.append(json.substr(copied, i - copied)).append(c == 'I' ? "1e308" : "null");
      copied = i + word.size();
      i = copied - 1;
    }
  }
  valid.append(json.substr(copied));
  return valid;
}

}  // namespace

std::string read_document(const std::filesystem::path& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text = read_file(path);
  refuse_lfs_pointer(text, path);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (path.extension() == ".json") return replace_non_finite_numbers(text);
  return text;
}

void refuse_lfs_pointer(std::string_view bytes, const std::filesystem::path& path) {
  if (bytes.starts_with("version https://git-lfs")) {
    throw InputError(fmt::format("{} is a Git LFS pointer, not the file itself; run `git lfs pull`", path.string()));
  }
}

boost::json::object parse_json_object(std::string_view text, const std::string& what) {
  boost::json::parse_options options;
  options.max_depth = 128;
  boost::json::parser parser({}, options);
  boost::system::error_code error;
  const size_t consumed = parser.write(text.data(), text.size(), error);
  if (error) {
    const std::string_view before = text.substr(0, consumed);
    throw InputError(fmt::format("{} is malformed JSON: {} on line {}", what, error.message(),
                                 std::count(before.begin(), before.end(), '\n') + 1));
  }
  boost::json::value value = parser.release();
  if (!value.is_object()) throw InputError(fmt::format("{} is not a JSON object", what));
  return std::move(value.get_object());
}

}  // namespace tf::core
