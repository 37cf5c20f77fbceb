#include "core/text/jinja/strings.h"

#include <algorithm>
#include <cstring>

#include "core/text/jinja/budget.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/unicode.h"

namespace tf::jinja {
namespace {

constexpr size_t kAbsent = std::string_view::npos;

void add_piece(std::vector<Value>& pieces, Text piece) {
  Budget::check_room(2 * pieces.size() * sizeof(Value));
  pieces.emplace_back(std::move(piece));
}

// Cuts the first or last word off `rest`, which has no white space on that side.
Text take_word(Text& rest, Side from) {
  const std::string_view view = rest.view();
  size_t at = from == Side::kLeft ? 0 : view.size();
  if (from == Side::kLeft) {
    while (at < view.size() && !is_space(char_at(view, at))) at = next_char(view, at);
    return std::exchange(rest, rest.substr(at)).substr(0, at);
  }
  while (at > 0 && !is_space(char_at(view, previous_char(view, at)))) at = previous_char(view, at);
  return std::exchange(rest, rest.substr(0, at)).substr(at);
}

std::vector<Value> split_at_spaces(Text rest, int64_t limit, Side from) {
  std::vector<Value> pieces;
  for (rest = strip(rest, None{}, from); !rest.empty(); rest = strip(rest, None{}, from)) {
    add_piece(pieces, limit-- == 0 ? std::exchange(rest, Text()) : take_word(rest, from));
  }
  return pieces;
}

std::vector<Value> split_at(Text rest, std::string_view separator, int64_t limit, Side from) {
  if (separator.empty()) throw Error("empty separator");
  std::vector<Value> pieces;
  for (; limit != 0; --limit) {
    const size_t at = from == Side::kLeft ? find_first(rest.view(), separator) : find_last(rest.view(), separator);
    if (at == kAbsent) break;
    const Text before = rest.substr(0, at);
    const Text after = rest.substr(at + separator.size());
    add_piece(pieces, from == Side::kLeft ? before : after);
    rest = from == Side::kLeft ? after : before;
  }
  add_piece(pieces, rest);
  return pieces;
}

bool follows_cased(std::string_view text, size_t at) {
  return at > 0 && is_cased(char_at(text, previous_char(text, at)));
}

// A sigma has a form of its own at the end of a word.
std::string lower_in_context(std::string_view text, char32_t c, size_t at) {
  if (c == U'\u03A3' && follows_cased(text, at)) {
    const size_t next = next_char(text, at);
    if (next == text.size() || !is_cased(char_at(text, next))) return "\u03C2";
  }
  return lower_char(c);
}

bool has_only_case(std::string_view text, bool (*is_of_case)(char32_t)) {
  bool found = false;
  for (size_t at = 0; at < text.size(); at = next_char(text, at)) {
    const char32_t c = char_at(text, at);
    if (is_cased(c) && !is_of_case(c)) return false;
    found = found || is_cased(c);
  }
  return found;
}

}  // namespace

size_t find_first(std::string_view text, std::string_view needle, size_t from) {
  const void* found = memmem(text.data() + from, text.size() - from, needle.data(), needle.size());
  const size_t at = found == nullptr ? kAbsent : static_cast<const char*>(found) - text.data();
  Budget::spend_on_bytes(std::min(at, text.size()) - from);
  return at;
}

size_t find_last(std::string_view text, std::string_view needle) {
  // There is no memmem that goes backwards, so ever longer tails are mirrored.
  const std::string mirrored_needle(needle.rbegin(), needle.rend());
  for (size_t length = 2 * needle.size() + 16;; length *= 2) {
    const std::string_view tail = text.substr(text.size() - std::min(length, text.size()));
    const size_t at = find_first(std::string(tail.rbegin(), tail.rend()), mirrored_needle);
    if (at != kAbsent) return text.size() - at - needle.size();
    if (tail.size() == text.size()) return kAbsent;
  }
}

Text strip(const Text& text, const Value& chars, Side side) {
  const std::string_view view = text.view();
  const Text* set = chars.is<None>() ? nullptr : &chars.text();
  const auto is_stripped = [&](size_t at) {
    if (set == nullptr) return is_space(char_at(view, at));
    return find_first(set->view(), view.substr(at, next_char(view, at) - at)) != kAbsent;
  };
  size_t begin = 0;
  size_t end = view.size();
  while (side != Side::kRight && begin < end && is_stripped(begin)) begin = next_char(view, begin);
  while (side != Side::kLeft && begin < end && is_stripped(previous_char(view, end))) end = previous_char(view, end);
  return text.substr(begin, end);
}

List split(const Text& text, const Value& separator, int64_t limit, Side from) {
  std::vector<Value> pieces =
      separator.is<None>() ? split_at_spaces(text, limit, from) : split_at(text, separator.text().view(), limit, from);
  if (from == Side::kRight) std::reverse(pieces.begin(), pieces.end());
  return List(std::move(pieces));
}

List split_lines(const Text& text, bool keep_ends) {
  const std::string_view view = text.view();
  std::vector<Value> lines;
  for (size_t begin = 0; begin < view.size();) {
    size_t end = begin;
    while (end < view.size() && !is_line_break(char_at(view, end))) end = next_char(view, end);
    size_t next = end == view.size() ? end : next_char(view, end);
    if (view.substr(end).starts_with("\r\n")) ++next;
    add_piece(lines, text.substr(begin, keep_ends ? next : end));
    begin = next;
  }
  return List(std::move(lines));
}

List characters(const Text& text) {
  const std::string_view view = text.view();
  std::vector<Value> pieces;
  for (size_t at = 0; at < view.size(); at = next_char(view, at)) {
    add_piece(pieces, text.substr(at, next_char(view, at)).as_markup(false));
  }
  return List(std::move(pieces));
}

Text join(const Text& separator, const List& strings) {
  Text joined;
  for (size_t i = 0; i < strings.size(); ++i) {
    if (i > 0) joined.append(separator);
    joined.append(strings[i].text());
  }
  return joined;
}

Text replace(const Text& text, const Text& old, const Text& replacement, int64_t limit) {
  const std::string_view view = text.view();
  Text result;
  size_t copied = 0;
  for (size_t from = 0; limit != 0 && from <= view.size(); --limit) {
    const size_t at = find_first(view, old.view(), from);
    if (at == kAbsent) break;
    result.append(text.substr(copied, at)).append(replacement);
    copied = at + old.size();
    from = old.empty() ? next_char(view, at) : copied;
  }
  return result.append(text.substr(copied));
}

Text repeat(const Text& text, int64_t count) {
  Text result;
  for (Text doubled = text; count > 0; count /= 2) {
    if (count % 2 == 1) result.append(doubled);
    if (count > 1) doubled.append(doubled);
  }
  return result.as_markup(text.is_markup());
}

Text pad(const Text& text, int64_t width, Side side, const Text& fill) {
  if (count_chars(fill.view()) != 1) throw Error("the fill must be exactly one character long");
  const int64_t missing = std::max<int64_t>(0, width - static_cast<int64_t>(count_chars(text.view())));
  int64_t left = side == Side::kLeft ? missing : 0;
  if (side == Side::kBoth) left = missing / 2 + (missing & width & 1);
  return repeat(fill, left).append(text).append(repeat(fill, missing - left));
}

Text rewrite(const Text& text, const std::function<std::string(char32_t, size_t)>& substitute) {
  const std::string_view view = text.view();
  Budget::spend(view.size() / 16);
  Text result;
  size_t copied = 0;
  for (size_t at = 0; at < view.size(); at = next_char(view, at)) {
    const std::string replacement = substitute(char_at(view, at), at);
    if (replacement.empty()) continue;
    result.append(text.substr(copied, at)).append(replacement, text.origin(at));
    copied = next_char(view, at);
  }
  return result.append(text.substr(copied)).as_markup(text.is_markup());
}

Text lower(const Text& text) {
  return rewrite(text, [&](char32_t c, size_t at) { return lower_in_context(text.view(), c, at); });
}

Text upper(const Text& text) {
  return rewrite(text, [](char32_t c, size_t) { return upper_char(c); });
}

Text capitalize(const Text& text) {
  return rewrite(text,
                 [&](char32_t c, size_t at) { return at == 0 ? title_char(c) : lower_in_context(text.view(), c, at); });
}

Text title(const Text& text) {
  return rewrite(text, [&](char32_t c, size_t at) {
    return follows_cased(text.view(), at) ? lower_in_context(text.view(), c, at) : title_char(c);
  });
}

bool is_all_lower(const Text& text) { return has_only_case(text.view(), is_lower); }

bool is_all_upper(const Text& text) { return has_only_case(text.view(), is_upper); }

Text escape_html(const Text& text) {
  if (text.is_markup()) return text;
  const auto entity = [](char32_t c, size_t) -> std::string {
    if (c == '&') return "&amp;";
    if (c == '<') return "&lt;";
    if (c == '>') return "&gt;";
    return c == '"' || c == '\'' ? "&#" + std::to_string(c) + ";" : "";
  };
  return rewrite(text, entity).as_markup();
}

}  // namespace tf::jinja
