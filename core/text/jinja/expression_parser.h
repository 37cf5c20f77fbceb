#pragma once

#include <span>

#include "core/text/jinja/syntax.h"
#include "core/text/jinja/token_stream.h"

namespace tf::jinja {

// Recursive descent with Jinja's precedence, which is not quite Python's: `~` binds between `+` and `*`, `**` groups
// from the left and below a sign, and filters bind tighter than any binary operator.
class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  Expression expression();
  // Several, between commas, make a tuple. Without `conditional`, an `if` is left to the statement.
  Expression expressions(bool conditional = true);
  // What can be assigned to: a name, a tuple of targets or, if allowed, a namespace's attribute.
  Expression target(bool allow_attribute = false);
  Expression name();
  // `name(arguments)` applied to `subject`; the bar has been read.
  Expression filter(Expression subject);
  Expression leaf(Expression::Kind kind, Value value = {}) const;

 private:
  Expression wrap(Expression::Kind kind, Expression first, Value value = {}) const;
  Expression logical(Expression::Kind kind);
  Expression negation();
  Expression binary(size_t level);
  std::optional<Operator> accept_operator(std::span<const Operator> choices);
  Expression unary(bool with_filters);
  Expression primary();
  Expression number();
  Expression collection(Expression::Kind kind, std::string_view closer);
  Expression postfix(Expression owner);
  Expression subscript(Expression owner);
  Expression test(Expression subject);
  // The parenthesis has been read.
  Expression with_arguments(Expression call);
  Text dotted_name();
  bool at_tuple_end() const;

  TokenStream& tokens_;
  int depth_ = 0;
};

}  // namespace tf::jinja
