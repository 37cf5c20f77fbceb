#pragma once

#include <string_view>

#include "core/text/jinja/globals.h"
#include "core/text/jinja/scope.h"
#include "core/text/jinja/syntax.h"

namespace tf::jinja {

// Evaluates the expressions of one render.
class Evaluator {
 public:
  // Where a `set` or `filter` block leaves its text for kBody. No template can spell it.
  static constexpr std::string_view kBodyVariable = "captured text";

  // Enters a node. When an error unwinds it, line() stays at the innermost one.
  class Visit {
   public:
    Visit(Evaluator& evaluator, int line);
    void leave() { line_ = outer_line_; }

   private:
    Nesting nesting_;
    int& line_;
    int outer_line_;
  };

  explicit Evaluator(const Dict& variables) : variables_(variables) {}

  Value evaluate(const Expression& expression, const Scope& scope);
  // Evaluates a kCall, with a further argument named "caller" if one is given.
  Value call(const Expression& expression, const Scope& scope, const Value* caller = nullptr);
  void assign(const Expression& target, const Value& value, Scope& scope);
  int line() const { return line_; }

 private:
  Value dispatch(const Expression& expression, const Scope& scope);
  Value look_up(const Value& name, const Scope& scope) const;
  Value collection(const Expression& expression, const Scope& scope);
  Value look_inside(const Expression& expression, const Scope& scope);
  Value builtin(const Expression& expression, const Scope& scope);
  Value unary(const Expression& expression, const Scope& scope);
  Value logical(const Expression& expression, const Scope& scope);
  Value chain(const Expression& expression, const Scope& scope);
  Arguments arguments(const Expression& expression, const Scope& scope);

  const Dict& variables_;
  Globals globals_;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace tf::jinja
