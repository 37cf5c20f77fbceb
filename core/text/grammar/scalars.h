#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

#include "core/text/grammar/cases.h"
#include "core/text/grammar/grammar.h"

namespace tf::core::grammar {

// Adds the shapes of strings, numbers and words to a grammar, each once. Its methods throw InputError.
class Scalars {
 public:
  Scalars(Grammar& grammar, Cases& cases, Budget& budget) : grammar_(grammar), cases_(cases), budget_(budget) {}

  ShapeId add(Shape shape);

  ShapeId literal(std::string_view text, bool is_string);
  ShapeId literal(const json::value& scalar);
  // These give nothing if no value fits. The case's keywords join `rule`.
  std::optional<ShapeId> text(const Case& parts, TextRule rule = {});
  std::optional<ShapeId> number(const Case& parts, bool is_integer);

  // By all keywords but type, enum and const.
  bool allows(const Case& parts, const json::value& scalar);
  // The pattern is `source`, or a key of it.
  bool matches(std::string_view pattern, const json::value& source, std::string_view text);

 private:
  Text describe_text(const Case& parts, TextRule rule);
  NumberRange describe_number(const Case& parts) const;
  std::shared_ptr<const Automaton> automaton(const TextRule& rule);
  void check_pattern(std::string_view pattern, const json::value& source);

  Grammar& grammar_;
  Cases& cases_;
  Budget& budget_;
  std::map<TextRule, std::shared_ptr<const Automaton>> automata_;
  std::map<std::pair<std::string, bool>, ShapeId> literals_;
  std::map<std::tuple<const Automaton*, uint32_t, uint32_t>, ShapeId> texts_;
  std::map<std::tuple<Fixed, Fixed, Fixed>, ShapeId> numbers_;
};

}  // namespace tf::core::grammar
