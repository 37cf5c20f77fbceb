#include "core/text/jinja/printing.h"

#include <algorithm>
#include <cmath>

#include "core/text/jinja/budget.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/numbers.h"
#include "core/text/jinja/operators.h"
#include "core/text/jinja/strings.h"
#include "core/text/jinja/unicode.h"

namespace tf::jinja {
namespace {

// The escapes that Python and JSON share; empty if `c` has none.
std::string common_escape(char32_t c, char quote) {
  if (c == '\\' || c == static_cast<char32_t>(quote)) return {'\\', static_cast<char>(c)};
  if (c == '\n') return "\\n";
  if (c == '\r') return "\\r";
  return c == '\t' ? "\\t" : "";
}

std::string python_escape(char32_t c, char quote) {
  std::string escape = common_escape(c, quote);
  if (!escape.empty() || is_printable(c)) return escape;
  if (c <= 0xFF) return "\\x" + hex_digits(c, 2);
  return c <= 0xFFFF ? "\\u" + hex_digits(c, 4) : "\\U" + hex_digits(c, 8);
}

std::string json_escape(char32_t c, bool ensure_ascii) {
  std::string escape = common_escape(c, '"');
  if (!escape.empty() || (c >= ' ' && (c <= '~' || !ensure_ascii))) return escape;
  if (c == '\b') return "\\b";
  if (c == '\f') return "\\f";
  if (c <= 0xFFFF) return "\\u" + hex_digits(c, 4);
  return "\\u" + hex_digits(0xD800 + ((c - 0x10000) >> 10), 4) + "\\u" + hex_digits(0xDC00 + (c & 0x3FF), 4);
}

std::string python_scalar(const Value& value) {
  if (value.is<None>()) return "None";
  if (value.is<bool>()) return value.truthy() ? "True" : "False";
  if (value.is<Int>()) return integer_to_string(value.integer());
  if (value.is<double>()) return float_to_string(value.number());
  if (value.is<Undefined>()) return "Undefined";
  throw Error(unsupported("printing a " + std::string(value.type_name())));
}

std::string json_scalar(const Value& value) {
  if (value.is<None>()) return "null";
  if (value.is<bool>()) return value.truthy() ? "true" : "false";
  if (!value.is_number()) value.fail_as("a value that JSON can hold");
  if (std::isnan(value.number())) return "NaN";
  if (std::isinf(value.number())) return value.number() > 0 ? "Infinity" : "-Infinity";
  return python_scalar(value);
}

void write_repr(const Value& value, Text& out);

void write_string_repr(const Text& text, Text& out) {
  const auto has = [&](char c) { return text.view().find(c) != std::string_view::npos; };
  const char* quote = has('\'') && !has('"') ? "\"" : "'";
  out.append(text.is_markup() ? "Markup(" : "").append(quote);
  out.append(rewrite(text, [&](char32_t c, size_t) { return python_escape(c, *quote); }));
  out.append(quote).append(text.is_markup() ? ")" : "");
}

void write_items(const List& list, Text& out) {
  for (size_t i = 0; i < list.size(); ++i) write_repr(list[i], out.append(i > 0 ? ", " : ""));
}

void write_repr(const Value& value, Text& out) {
  Budget::spend();
  const auto* list = value.get_if<List>();
  if (const auto* text = value.get_if<Text>()) {
    write_string_repr(*text, out);
  } else if (const auto* dict = value.get_if<Dict>()) {
    const char* separator = "";
    out.append("{");
    for (const auto& [key, item] : dict->entries()) {
      write_repr(key, out.append(std::exchange(separator, ", ")));
      write_repr(item, out.append(": "));
    }
    out.append("}");
  } else if (list == nullptr || list->kind() == List::Kind::kRange || list->kind() == List::Kind::kGenerator) {
    out.append(python_scalar(value), value.origin());
  } else if (list->kind() == List::Kind::kList) {
    write_items(*list, out.append("["));
    out.append("]");
  } else if (list->kind() == List::Kind::kTuple) {
    write_items(*list, out.append("("));
    out.append(list->size() == 1 ? ",)" : ")");
  } else {
    write_items(*list, out.append(value.type_name()).append("(["));
    out.append("])");
  }
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

  void write(const Value& value, int level) {
    Budget::spend();
    const auto* list = value.get_if<List>();
    if (const auto* text = value.get_if<Text>()) {
      write_string(*text);
    } else if (const auto* dict = value.get_if<Dict>()) {
      write_object(*dict, level);
    } else if (list != nullptr && (list->kind() == List::Kind::kList || list->kind() == List::Kind::kTuple)) {
      write_array(*list, level);
    } else {
      out_.append(json_scalar(value), value.origin());
    }
  }

 private:
  void write_string(const Text& text) {
    const Text escaped = rewrite(text, [&](char32_t c, size_t) { return json_escape(c, style_.ensure_ascii); });
    out_.append("\"").append(escaped).append("\"");
  }

  void write_array(const List& list, int level) {
    out_.append("[");
    for (size_t i = 0; i < list.size(); ++i) {
      start_item(i, level + 1);
      write(list[i], level + 1);
    }
    if (!list.empty()) start_line(level);
    out_.append("]");
  }

  void write_object(const Dict& dict, int level) {
    const std::vector<Dict::Entry>& entries = dict.entries();
    const std::vector<size_t> order = style_.sort_keys ? sorted_order(dict.keys()) : std::vector<size_t>();
    out_.append("{");
    for (size_t i = 0; i < entries.size(); ++i) {
      const auto& [key, item] = entries[style_.sort_keys ? order[i] : i];
      start_item(i, level + 1);
      write_string(key.is<Text>() ? key.text() : Text(json_scalar(key), key.origin()));
      out_.append(style_.key_separator);
      write(item, level + 1);
    }
    if (!entries.empty()) start_line(level);
    out_.append("}");
  }

  void start_item(size_t index, int level) {
    if (index > 0) out_.append(style_.item_separator);
    start_line(level);
  }

  void start_line(int level) {
    if (style_.indent) out_.append("\n").append(repeat(*style_.indent, level));
  }

  const JsonStyle& style_;
  Text& out_;
};

}  // namespace

Text to_text(const Value& value) {
  if (const auto* text = value.get_if<Text>()) return *text;
  return value.is<Undefined>() ? Text() : repr(value);
}

Text repr(const Value& value) {
  Text out;
  write_repr(value, out);
  return out;
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text out;
  JsonWriter(style, out).write(value, 0);
  return out;
}

}  // namespace tf::jinja
