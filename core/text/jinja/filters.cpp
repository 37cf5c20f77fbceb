// The filters of numbers and of any value.
#include "core/text/jinja/filters.h"

#include <cmath>

#include "core/text/jinja/access.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/numbers.h"
#include "core/text/jinja/operators.h"
#include "core/text/jinja/printing.h"
#include "core/text/jinja/strings.h"

namespace tf::jinja {
namespace {

Value filter_default(const Value& self, const Arguments& arguments) {
  const auto [fallback, if_false] = arguments.bind({{"default_value", Text()}, {"boolean", false}});
  return self.is<Undefined>() || (if_false.truthy() && !self.truthy()) ? fallback : self;
}

Value filter_abs(const Value& self) { return std::signbit(self.number()) ? negate(self) : negate(negate(self)); }

std::optional<double> as_float(const Value& value) {
  value.require_defined();
  if (value.is_number()) return value.number();
  return value.is<Text>() ? parse_float(strip(value.text()).view()) : std::nullopt;
}

Value filter_float(const Value& self, const Arguments& arguments) {
  const Value fallback = arguments.only({"default", 0.0});
  const std::optional<double> number = as_float(self);
  return number ? Value(*number).with_origin(self.origin()) : fallback;
}

Value filter_int(const Value& self, const Arguments& arguments) {
  const auto [fallback, base] = arguments.bind({{"default", 0}, {"base", 10}});
  std::optional<Int> integer;
  if (self.is_integral()) integer = self.integer();
  if (self.is<Text>()) integer = parse_integer(strip(self.text()).view(), static_cast<int>(base.index()));
  if (!integer) {
    const std::optional<double> number = as_float(self);
    if (!number || !std::isfinite(*number)) return fallback;
    integer = float_to_integer(*number);
  }
  return Value(*integer).with_origin(self.origin());
}

Value filter_round(const Value& self, const Arguments& arguments) {
  const auto [precision, method] = arguments.bind({{"precision", 0}, {"method", "common"}});
  if (precision.index() < 0) throw Error(unsupported("rounding to a negative precision"));
  const std::string_view how = method.text().view();
  double rounded = self.number();
  if (how == "common") {
    if (self.is_integral()) return Value(self.integer()).with_origin(self.origin());
    // Through decimal digits, which rounds the exact value half to even, as Python does.
    rounded = parse_float(float_to_string(rounded, 'f', precision.index())).value_or(rounded);
  } else if (how == "ceil" || how == "floor") {
    const double scale = std::pow(10.0, precision.number());
    const double whole = how == "ceil" ? std::ceil(rounded * scale) : std::floor(rounded * scale);
    rounded = static_cast<double>(float_to_integer(whole)) / scale;
  } else {
    throw Error("the rounding method must be common, ceil or floor");
  }
  return Value(rounded).with_origin(self.origin());
}

// transformers' own: json.dumps, without the HTML escapes of jinja2's.
Value filter_tojson(const Value& self, const Arguments& arguments) {
  const auto [ensure_ascii, indent, separators, sort_keys] =
      arguments.bind({{"ensure_ascii", false}, {"indent", None{}}, {"separators", None{}}, {"sort_keys", false}});
  JsonStyle style{ensure_ascii.truthy(), sort_keys.truthy(), std::nullopt, Text(indent.is<None>() ? ", " : ","),
                  Text(": ")};
  if (!indent.is<None>()) style.indent = indent.is<Text>() ? indent.text() : repeat(Text(" "), indent.index());
  if (!separators.is<None>()) {
    const List pair = iterate(separators);
    if (pair.size() != 2) throw Error("tojson takes two separators");
    style.item_separator = pair[0].text();
    style.key_separator = pair[1].text();
  }
  return to_json(self, style);
}

constexpr NamedBuiltin kFilters[] = {
    {"abs", without_arguments<filter_abs>},
    {"d", filter_default},
    {"default", filter_default},
    {"float", filter_float},
    {"int", filter_int},
    {"round", filter_round},
    {"tojson", filter_tojson},
};

}  // namespace

Builtin find_filter(std::string_view name) {
  for (const auto table : {std::span<const NamedBuiltin>(kFilters), text_filters(), sequence_filters()}) {
    if (const Builtin filter = find_builtin(table, name)) return filter;
  }
  return nullptr;
}

Builtin require_filter(std::string_view name) {
  const Builtin filter = find_filter(name);
  if (filter == nullptr) throw Error(unsupported("the filter '" + std::string(name) + "'"));
  return filter;
}

}  // namespace tf::jinja
