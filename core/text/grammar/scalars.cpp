#include "core/text/grammar/scalars.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/text/grammar/formats.h"
#include "core/text/grammar/pattern.h"

namespace tf::core::grammar {
namespace {

// Past any Fixed.
constexpr double kHuge = 1e30;

// The shortest that reads back as the same double.
std::string decimal(double value) {
  std::array<char, 400> digits{};
  value = std::clamp(value, -kHuge, kHuge);
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed).ptr};
}

std::string decimal(const json::value& number) {
  if (number.is_double()) return decimal(number.get_double());
  return number.is_int64() ? std::to_string(number.get_int64()) : std::to_string(number.get_uint64());
}

// An exclusive bound moves to the next double, so that no decimal inside it is read as the bound itself.
void add_bounds(const json::object& part, bool is_upper, NumberRange& range) {
  const json::value* inclusive = find(part, is_upper ? "maximum" : "minimum");
  const json::value* exclusive = find(part, is_upper ? "exclusiveMaximum" : "exclusiveMinimum");
  if (exclusive != nullptr && exclusive->is_bool()) exclusive = exclusive->get_bool() ? inclusive : nullptr;  // draft 4
  const auto add = [&](const std::string& bound) {
    if (is_upper) range.most = std::min(range.most, round_down(bound));
    if (!is_upper) range.least = std::max(range.least, round_up(bound));
  };
  if (inclusive != nullptr) add(decimal(*inclusive));
  if (exclusive != nullptr)
    add(decimal(std::nextafter(exclusive->to_number<double>(), is_upper ? -HUGE_VAL : HUGE_VAL)));
}

template <typename Key, typename Make>
ShapeId once(std::map<Key, ShapeId>& known, Key key, Make make) {
  const auto found = known.find(key);
  return found != known.end() ? found->second : known.emplace(std::move(key), make()).first->second;
}

}  // namespace

ShapeId Scalars::add(Shape shape) {
  budget_.spend(30);
  grammar_.shapes.push_back(std::move(shape));
  return static_cast<ShapeId>(grammar_.shapes.size() - 1);
}

ShapeId Scalars::literal(std::string_view text, bool is_string) {
  budget_.spend(1 + text.size() / 8);
  return once(literals_, {std::string(text), is_string}, [&] {
    Literal literal{characters_of(text), is_string, is_string ? 1U : 0U};
    for (const char32_t character : literal.text) literal.hash = mix_in(literal.hash, character);
    return add(std::move(literal));
  });
}

ShapeId Scalars::literal(const json::value& scalar) {
  if (scalar.is_string()) return literal(scalar.get_string(), true);
  if (scalar.is_bool()) return literal(scalar.get_bool() ? "true" : "false", false);
  if (scalar.is_null()) return literal("null", false);
  if (!scalar.is_double()) return literal(decimal(scalar), false);
  if (!std::isfinite(scalar.get_double())) cases_.refuse(scalar, "is too large a number");
  return literal(fmt::format("{}", scalar.get_double() + 0.0), false);
}

std::optional<ShapeId> Scalars::text(const Case& parts, TextRule rule) {
  const Text text = describe_text(parts, std::move(rule));
  if (!text.has_room(0, text.automaton ? text.automaton->distance(0) : text.least)) return std::nullopt;
  return once(texts_, {text.automaton.get(), text.least, text.most}, [&] { return add(text); });
}

std::optional<ShapeId> Scalars::number(const Case& parts, bool is_integer) {
  NumberRange range = describe_number(parts);
  if (is_integer) range.add_step(kOne);
  range.is_integer = range.step % kOne == 0;  // with a point, a long one would be read as another double
  if (!range.has_value_in(-kLargest, kLargest)) return std::nullopt;
  return once(numbers_, {range.least, range.most, range.step}, [&] { return add(range); });
}

bool Scalars::allows(const Case& parts, const json::value& scalar) {
  budget_.spend(weight_of(parts) + size_of(scalar));
  if (scalar.is_number()) {
    const NumberRange range = describe_number(parts);
    return range.is_free() || range.has_value_in(round_up(decimal(scalar)), round_down(decimal(scalar)));
  }
  if (!scalar.is_string()) return true;
  const Text text = describe_text(parts, {});
  const std::u32string characters = characters_of(scalar.get_string());
  return characters.size() >= text.least && characters.size() <= text.most &&
         (!text.automaton || text.automaton->distance(text.automaton->read(characters)) == 0);
}

bool Scalars::matches(std::string_view pattern, const json::value& source, std::string_view text) {
  budget_.spend(1 + text.size() / 8);
  check_pattern(pattern, source);
  const std::shared_ptr<const Automaton> matcher = automaton({{pattern}, {}, {}, 0});
  return matcher->distance(matcher->read(characters_of(text))) == 0;
}

// Zod gives a pattern beside a format, which may be one of its own or be meant otherwise: its "time" has no zone.
Text Scalars::describe_text(const Case& parts, TextRule rule) {
  const Schemas patterns = find_all(parts, "pattern");
  for (const json::value* pattern : patterns) {
    check_pattern(pattern->get_string(), *pattern);
    rule.patterns.emplace_back(pattern->get_string());
  }
  rule.least_length = least_count(parts, "minLength");
  for (const json::value* format : find_all(parts, "format")) {
    const std::optional<std::string_view> pattern = format_pattern(format->get_string());
    if (!pattern && patterns.empty()) {
      cases_.refuse(*format, fmt::format("is \"{}\", which is not supported", std::string_view(format->get_string())));
    }
    if (!pattern || pattern->empty()) continue;
    rule.patterns.push_back(*pattern);
    if (!patterns.empty() && automaton(rule)->distance(0) == kUnlimited) rule.patterns.pop_back();
  }
  return {rule.is_only_a_length() ? nullptr : automaton(rule), rule.least_length, most_count(parts, "maxLength")};
}

NumberRange Scalars::describe_number(const Case& parts) const {
  NumberRange range;
  for (const json::object* part : parts) {
    add_bounds(*part, false, range);
    add_bounds(*part, true, range);
  }
  for (const json::value* multiple : find_all(parts, "multipleOf")) {
    const Fixed step = round_down(decimal(*multiple));
    if (step <= 0 || step != round_up(decimal(*multiple)))
      cases_.refuse(*multiple, "must be above 0, with at most 18 decimals");
    range.add_step(step);
  }
  return range;
}

std::shared_ptr<const Automaton> Scalars::automaton(const TextRule& rule) {
  size_t bytes = 0;
  for (const auto* texts : {&rule.patterns, &rule.barred_patterns, &rule.barred_texts}) {
    for (const std::string_view text : *texts) bytes += 64 + text.size();
  }
  budget_.spend(bytes / 64);
  std::shared_ptr<const Automaton>& known = automata_[rule];
  if (!known) known = std::make_shared<const Automaton>(rule, budget_);
  return known;
}

void Scalars::check_pattern(std::string_view pattern, const json::value& source) {
  try {
    automaton({{pattern}, {}, {}, 0});
  } catch (const InputError& error) {
    cases_.refuse(source, fmt::format("cannot be enforced: {}", error.what()));
  }
}

}  // namespace tf::core::grammar
