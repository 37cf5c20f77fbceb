#include "core/text/jinja/formatting.h"

#include <algorithm>

#include "core/text/jinja/access.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/numbers.h"
#include "core/text/jinja/printing.h"
#include "core/text/jinja/strings.h"
#include "core/text/jinja/unicode.h"

namespace tf::jinja {
namespace {

constexpr size_t kAbsent = std::string_view::npos;

// How to lay out one value.
struct Field {
  Text fill{" "};
  char align = '>';  // also '<', '^', and '=' for padding after the sign
  bool plus = false;
  int64_t width = 0;
  int64_t precision = -1;
  char conversion = 's';
};

// Removes the first character of `rest` and returns it, if it is one of `choices`; else 0.
char take_one_of(std::string_view& rest, std::string_view choices) {
  if (rest.empty() || choices.find(rest.front()) == kAbsent) return 0;
  return std::exchange(rest, rest.substr(1)).front();
}

int64_t take_number(std::string_view& rest) {
  int64_t number = 0;
  while (const char digit = take_one_of(rest, "0123456789")) {
    number = std::min<int64_t>(number * 10 + (digit - '0'), INT32_MAX);
  }
  return number;
}

void take_width_and_precision(std::string_view& rest, Field& field) {
  field.width = take_number(rest);
  if (take_one_of(rest, ".") != 0) field.precision = take_number(rest);
}

Text convert(const Value& value, const Field& field) {
  if (field.conversion == 's' || field.conversion == 'r') {
    const Text text = field.conversion == 's' ? to_text(value) : repr(value);
    return field.precision < 0 ? text : text.substr(0, char_offset(text.view(), field.precision));
  }
  std::string digits;
  if (field.conversion == 'd' || field.conversion == 'x') {
    digits = integer_to_string(value.integer(), field.conversion == 'x' ? 16 : 10);
  } else {
    digits = float_to_string(value.number(), field.conversion, field.precision < 0 ? 6 : field.precision);
  }
  return Text(field.plus && !digits.starts_with('-') ? "+" + digits : digits, value.origin());
}

Text lay_out(const Value& value, const Field& field) {
  const Text text = convert(value, field);
  if (field.align == '=' && (text.view().starts_with('-') || text.view().starts_with('+'))) {
    return text.substr(0, 1).append(pad(text.substr(1), field.width - 1, Side::kLeft, field.fill));
  }
  if (field.align == '^') {
    const int64_t halfway = (field.width + static_cast<int64_t>(count_chars(text.view()))) / 2;
    return pad(pad(text, halfway, Side::kLeft, field.fill), field.width, Side::kRight, field.fill);
  }
  return pad(text, field.width, field.align == '<' ? Side::kRight : Side::kLeft, field.fill);
}

// [-+0]* [width] [.precision] conversion
Field take_percent_field(std::string_view& rest) {
  Field field;
  bool zeros = false;
  while (const char flag = take_one_of(rest, "-+0")) {
    if (flag == '-') field.align = '<';
    field.plus = field.plus || flag == '+';
    zeros = zeros || flag == '0';
  }
  take_width_and_precision(rest, field);
  field.conversion = take_one_of(rest, "srdixfeg");
  if (field.conversion == 0) throw Error(unsupported("the format '%" + std::string(rest.substr(0, 1)) + "'"));
  if (field.conversion == 'i') field.conversion = 'd';
  if (zeros && field.align == '>' && field.conversion != 's' && field.conversion != 'r') {
    field.align = '=';
    field.fill = Text("0");
  }
  return field;
}

// [[fill] align] [+] [0] [width] [.precision] [conversion]
Field parse_brace_field(const Text& spec, const Value& value) {
  Field field;
  std::string_view rest = spec.view();
  const size_t second = next_char(rest, 0);
  const bool has_fill = second < rest.size() && std::string_view("<>^=").find(rest[second]) != kAbsent;
  if (has_fill) {
    field.fill = spec.substr(0, second);
    rest.remove_prefix(second);
  }
  const char align = take_one_of(rest, "<>^=");
  field.plus = take_one_of(rest, "+") != 0;
  const bool zeros = take_one_of(rest, "0") != 0;
  if (zeros && !has_fill) field.fill = Text("0");
  const char number_align = zeros ? '=' : '>';
  const char natural_align = value.is_number() ? number_align : '<';
  field.align = align != 0 ? align : natural_align;
  take_width_and_precision(rest, field);
  const char conversion = take_one_of(rest, "sdxfeg");
  if (conversion != 0) field.conversion = conversion;
  if (!rest.empty() || (field.conversion == 's' && value.is_number() && (field.precision >= 0 || field.plus))) {
    throw Error(unsupported("the format '" + spec.str() + "'"));
  }
  return field;
}

const Value& brace_argument(std::string_view name, const Arguments& arguments, size_t& next) {
  if (name.find_first_of(".[{") != kAbsent) throw Error(unsupported("the format field '" + std::string(name) + "'"));
  if (const Value* named = arguments.find(name)) return *named;
  std::string_view rest = name;
  const size_t index = name.empty() ? next++ : take_number(rest);
  if (!rest.empty() || index >= arguments.positional.size()) {
    throw Error("no argument for the format field '{" + std::string(name) + "}'");
  }
  return arguments.positional[index];
}

// [name] [!r or !s] [:spec]
Text fill_braces(const Text& inside, const Arguments& arguments, size_t& next) {
  const size_t colon = std::min(inside.view().find(':'), inside.size());
  const std::string_view head = inside.view().substr(0, colon);
  const bool converts = head.ends_with("!r") || head.ends_with("!s");
  Value value = brace_argument(head.substr(0, head.size() - (converts ? 2 : 0)), arguments, next);
  if (converts) value = head.ends_with('r') ? repr(value) : to_text(value);
  return lay_out(value, parse_brace_field(inside.substr(std::min(colon + 1, inside.size())), value));
}

}  // namespace

Text format_percent(const Text& pattern, const Value& values) {
  const auto* tuple = values.get_if<List>();
  const bool is_tuple = tuple != nullptr && tuple->kind() == List::Kind::kTuple;
  const List positional = is_tuple ? *tuple : List(std::vector{values});
  const std::string_view view = pattern.view();
  Text out;
  size_t next = 0;
  size_t copied = 0;
  for (size_t at = view.find('%'); at != kAbsent; at = view.find('%', copied)) {
    out.append(pattern.substr(copied, at));
    std::string_view rest = view.substr(at + 1);
    if (take_one_of(rest, "%") != 0) {
      out.append(pattern.substr(at, at + 1));
    } else {
      Value value;
      if (const size_t close = rest.starts_with('(') ? rest.find(')') : kAbsent; close != kAbsent) {
        value = get_item(values, Text(rest.substr(1, close - 1)));
        value.require_defined();
        rest.remove_prefix(close + 1);
      } else {
        if (next == positional.size()) throw Error("not enough arguments for the format string");
        value = positional[next++];
      }
      const Field field = take_percent_field(rest);
      if (field.conversion == 'd' && value.is<double>()) {
        value = Value(float_to_integer(value.number())).with_origin(value.origin());
      }
      out.append(lay_out(value, field));
    }
    copied = view.size() - rest.size();
  }
  if (next < positional.size() && !values.is<Dict>()) throw Error("too many arguments for the format string");
  return out.append(pattern.substr(copied));
}

Text format_braces(const Text& pattern, const Arguments& arguments) {
  const std::string_view view = pattern.view();
  Text out;
  size_t next = 0;
  size_t copied = 0;
  for (size_t at = view.find_first_of("{}"); at != kAbsent; at = view.find_first_of("{}", copied)) {
    if (at + 1 < view.size() && view[at + 1] == view[at]) {
      out.append(pattern.substr(copied, at + 1));
      copied = at + 2;
      continue;
    }
    const size_t close = view[at] == '{' ? view.find('}', at) : kAbsent;
    if (close == kAbsent) throw Error("a single brace in a format string");
    out.append(pattern.substr(copied, at)).append(fill_braces(pattern.substr(at + 1, close), arguments, next));
    copied = close + 1;
  }
  return out.append(pattern.substr(copied));
}

}  // namespace tf::jinja
