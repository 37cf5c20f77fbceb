#include "host/generation/tools/literals.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <charconv>
#include <cmath>
#include <set>
#include <utility>

#include "core/text/utf8.h"
#include "core/util/ascii.h"

namespace tf::host {
namespace {

namespace json = boost::json;

class LiteralReader {
 public:
  explicit LiteralReader(std::string_view text) : rest_(core::trim_ascii(text)) {}

  bool is_done() const { return rest_.empty(); }

  std::optional<std::string> value(size_t depth) {
    if (is_next("{")) {
      const std::optional<Members> read = members(depth);
      return read ? std::optional(as_json_object(*read)) : std::nullopt;
    }
    if (take('[')) return list(']', depth);
    if (take('(')) return list(')', depth);
    if (!is_next("\"'")) return word();
    const std::optional<std::string> text = string();
    return text ? std::optional(json::serialize(json::string_view(*text))) : std::nullopt;
  }

  std::optional<Members> members(size_t depth) {
    if (depth == kMostJsonDepth || !take('{')) return std::nullopt;
    Members read;
    std::set<std::string> keys;
    while (!take('}')) {
      std::optional<std::string> key = is_next("\"'") ? string() : std::nullopt;
      std::optional<std::string> item = key && take(':') ? value(depth + 1) : std::nullopt;
      if (!key || !item || !keys.insert(*key).second || !(take(',') || is_next("}"))) return std::nullopt;
      read.push_back({std::move(*key), std::move(*item)});
    }
    return read;
  }

 private:
  bool is_next(std::string_view bytes) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(core::kAsciiSpace), rest_.size()));
    return !rest_.empty() && bytes.find(rest_[0]) != std::string_view::npos;
  }

  bool take(char byte) {
    const bool is_there = is_next({&byte, 1});
    if (is_there) rest_.remove_prefix(1);
    return is_there;
  }

  std::optional<std::string> list(char end, size_t depth) {
    if (depth == kMostJsonDepth) return std::nullopt;
    std::string items;
    while (!take(end)) {
      const bool needs_comma = end == ')' && items.empty();  // or it is no tuple
      const std::optional<std::string> item = value(depth + 1);
      if (!item || !(take(',') || (!needs_comma && is_next({&end, 1})))) return std::nullopt;
      items.append(items.empty() ? "" : ",").append(*item);
    }
    return "[" + items + "]";
  }

  std::optional<std::string> word() {
    const std::string_view written = rest_.substr(0, rest_.find_first_of(",:[]{}()\"' \t\r\n"));
    rest_.remove_prefix(written.size());
    const std::string_view literal = as_json_literal(written);
    const std::optional<json::value> scalar = parse_models_json(literal);
    if (!scalar || (scalar->is_double() && !std::isfinite(scalar->get_double()))) return std::nullopt;
    return std::string(literal);
  }

  std::optional<std::string> string() {
    const char quote = next();
    std::string text;
    while (!rest_.empty()) {
      const char byte = next();
      if (byte == quote) return text;
      if (byte != '\\') {
        text += byte;
      } else if (const std::optional<char32_t> code = escaped()) {
        core::append_character(*code, text);
      } else {
        break;
      }
    }
    return std::nullopt;
  }

  // An unknown escape casts doubt on the others, as in 'C:\dir\new'.
  std::optional<char32_t> escaped() {
    constexpr std::string_view kLetters = "\"'\\/bfnrt";
    constexpr std::string_view kMeanings = "\"'\\/\b\f\n\r\t";
    if (rest_.empty()) return std::nullopt;
    const char letter = next();
    if (const size_t at = kLetters.find(letter); at != std::string_view::npos) return kMeanings[at];
    if (letter != 'x' && letter != 'u' && letter != 'U') return std::nullopt;
    const std::optional<char32_t> code = hex(letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
    if (!code || *code > 0x10FFFF) return std::nullopt;
    if (*code < 0xD800 || *code > 0xDFFF) return code;
    if (*code > 0xDBFF || !rest_.starts_with("\\u")) return std::nullopt;
    rest_.remove_prefix(2);
    const char32_t low = hex(4).value_or(0);
    if (low < 0xDC00 || low > 0xDFFF) return std::nullopt;
    return 0x10000 + (*code - 0xD800) * 0x400 + (low - 0xDC00);
  }

  std::optional<char32_t> hex(size_t digits) {
    if (rest_.size() < digits) return std::nullopt;
    uint32_t code = 0;
    const char* end = rest_.data() + digits;
    if (std::from_chars(rest_.data(), end, code, 16).ptr != end) return std::nullopt;
    rest_.remove_prefix(digits);
    return code;
  }

  char next() { return std::exchange(rest_, rest_.substr(1))[0]; }

  std::string_view rest_;
};

}  // namespace

std::string_view as_json_literal(std::string_view text) {
  if (text == "True") return "true";
  if (text == "False") return "false";
  return text == "None" ? "null" : text;
}

std::optional<json::value> parse_models_json(std::string_view text) {
  json::parse_options options;
  options.max_depth = kMostJsonDepth;
  boost::system::error_code error;
  json::value value = json::parse(text, error, {}, options);
  if (error) return std::nullopt;
  return value;
}

std::optional<std::string> literal_as_json(std::string_view text) {
  LiteralReader reader(text);
  std::optional<std::string> value = reader.value(0);
  return reader.is_done() ? std::move(value) : std::nullopt;
}

std::optional<Members> read_members(std::string_view text) {
  LiteralReader reader(text);
  std::optional<Members> members = reader.members(0);
  return reader.is_done() ? std::move(members) : std::nullopt;
}

std::string as_json_object(const Members& members) {
  std::string text;
  for (const Member& member : members) {
    text.append(text.empty() ? "" : ",").append(json::serialize(json::string_view(member.key))) += ':';
    text += member.json;
  }
  return "{" + text + "}";
}

}  // namespace tf::host
