// The filters that make or take text.
#include "core/text/jinja/error.h"
#include "core/text/jinja/filters.h"
#include "core/text/jinja/formatting.h"
#include "core/text/jinja/printing.h"
#include "core/text/jinja/strings.h"
#include "core/text/jinja/unicode.h"

namespace tf::jinja {
namespace {

template <auto kFunction>
Value of_printed(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return kFunction(to_text(self));
}

Text filter_safe(const Text& text) { return text.as_markup(); }

// Unlike the method, it starts words only after white space, hyphens and opening brackets.
Text filter_title(const Text& text) {
  const std::string_view view = text.view();
  return rewrite(text, [&](char32_t c, size_t at) {
    const char32_t before = at == 0 ? U' ' : char_at(view, previous_char(view, at));
    const bool starts_word = is_space(before) || std::u32string_view(U"-({[<").find(before) != std::string_view::npos;
    return starts_word ? upper_char(c) : lower_char(c);
  });
}

size_t filter_wordcount(const Text& text) {
  size_t words = 0;
  bool in_word = false;
  for (size_t at = 0; at < text.size(); at = next_char(text.view(), at)) {
    const char32_t c = char_at(text.view(), at);
    const bool was_in_word = std::exchange(in_word, is_alphanumeric(c) || c == '_');
    if (in_word && !was_in_word) ++words;
  }
  return words;
}

Value filter_center(const Value& self, const Arguments& arguments) {
  return pad(to_text(self), arguments.only({"width", 80}).index(), Side::kBoth);
}

Value filter_format(const Value& self, const Arguments& arguments) {
  if (arguments.named.empty()) return format_percent(to_text(self), List(arguments.positional, List::Kind::kTuple));
  if (!arguments.positional.empty()) throw Error("format takes positional or named arguments, not both");
  return format_percent(to_text(self), Dict(arguments.named));
}

Value filter_indent(const Value& self, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const Text margin = width.is<Text>() ? width.text() : repeat(Text(" "), width.index());
  const Text text = Text(self.text()).append("\n");
  const List lines = split_lines(text, true);
  Text out;
  for (size_t i = 0; i < lines.size(); ++i) {
    const Text& whole = lines[i].text();
    const Text line = split_lines(whole, false)[0].text();
    if (i == 0 ? first.truthy() : blank.truthy() || !line.empty()) out.append(margin);
    out.append(line);
    if (i + 1 < lines.size()) out.append("\n", whole.origin(line.size()));
  }
  return out.as_markup(text.is_markup());
}

Value filter_replace(const Value& self, const Arguments& arguments) {
  const auto [old, replacement, count] = arguments.bind({{"old"}, {"new"}, {"count", None{}}});
  return replace(to_text(self), to_text(old), to_text(replacement), count.is<None>() ? -1 : count.index());
}

Value filter_trim(const Value& self, const Arguments& arguments) {
  return strip(to_text(self), arguments.only({"chars", None{}}));
}

Value filter_truncate(const Value& self, const Arguments& arguments) {
  const auto [length, cut_words, end, leeway] =
      arguments.bind({{"length", 255}, {"killwords", false}, {"end", "..."}, {"leeway", 5}});
  const int64_t kept = length.index() - static_cast<int64_t>(count_chars(end.text().view()));
  if (kept < 0) throw Error("truncate's length is less than that of its ending");
  if (self.is<Undefined>()) return self;
  const Text& text = self.text();
  if (static_cast<int64_t>(count_chars(text.view())) <= length.index() + leeway.index()) return self;
  Text head = text.substr(0, char_offset(text.view(), kept));
  if (!cut_words.truthy()) head = split(head, " ", 1, Side::kRight)[0].text();
  return head.append(end.text());
}

constexpr NamedBuiltin kFilters[] = {
    {"capitalize", of_printed<capitalize>},
    {"center", filter_center},
    {"e", of_printed<escape_html>},
    {"escape", of_printed<escape_html>},
    {"format", filter_format},
    {"indent", filter_indent},
    {"lower", of_printed<lower>},
    {"replace", filter_replace},
    {"safe", of_printed<filter_safe>},
    {"string", without_arguments<to_text>},
    {"title", of_printed<filter_title>},
    {"trim", filter_trim},
    {"truncate", filter_truncate},
    {"upper", of_printed<upper>},
    {"wordcount", of_printed<filter_wordcount>},
};

}  // namespace

std::span<const NamedBuiltin> text_filters() { return kFilters; }

}  // namespace tf::jinja
