#include "core/text/jinja/expression_parser.h"

#include <algorithm>
#include <array>

#include "core/text/jinja/budget.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/numbers.h"

namespace tf::jinja {
namespace {

using Kind = Expression::Kind;
using Passing = Expression::Passing;
using enum Operator;

constexpr std::array kComparisons = {kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual, kIn, kNotIn};
constexpr std::array kSums = {kAdd, kSubtract};
constexpr std::array kConcats = {kConcat};
constexpr std::array kProducts = {kMultiply, kDivide, kFloorDivide, kModulo};
constexpr std::array kPowers = {kPower};
// From the loosest to the tightest.
constexpr std::array<std::span<const Operator>, 5> kLevels = {kComparisons, kSums, kConcats, kProducts, kPowers};

// A bracket costs two levels of the descent: expression() and unary().
constexpr int kMaxDescent = 2 * kMaxSyntaxDepth;

// Chains such as a.b.c deepen the tree without deepening the descent, so its height is bounded as well.
void add(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxDescent) throw Error("expressions nest too deeply");
  parent.operands.push_back(std::move(operand));
}

std::optional<Value> constant(std::string_view name) {
  if (name == "true" || name == "True") return true;
  if (name == "false" || name == "False") return false;
  if (name == "none" || name == "None") return None{};
  return std::nullopt;
}

}  // namespace

Expression ExpressionParser::leaf(Kind kind, Value value) const {
  Expression node;
  node.kind = kind;
  node.line = tokens_.line();
  node.value = std::move(value);
  return node;
}

Expression ExpressionParser::wrap(Kind kind, Expression first, Value value) const {
  Expression node = leaf(kind, std::move(value));
  add(node, std::move(first));
  return node;
}

bool ExpressionParser::at_tuple_end() const {
  return tokens_.at(Token::Kind::kOutputEnd) || tokens_.at(Token::Kind::kBlockEnd) || tokens_.at(")");
}

Expression ExpressionParser::expressions(bool conditional) {
  Expression tuple = leaf(Kind::kTuple);
  do {
    Expression item = conditional ? expression() : logical(Kind::kOr);
    if (tuple.operands.empty() && !tokens_.at(",")) return item;
    add(tuple, std::move(item));
  } while (tokens_.accept(",") && !at_tuple_end());
  return tuple;
}

Expression ExpressionParser::name() {
  if (constant(tokens_.peek().text)) tokens_.fail_expecting("a name");
  return leaf(Kind::kName, Text(tokens_.expect(Token::Kind::kName).text));
}

Expression ExpressionParser::target(bool allow_attribute) {
  const Nesting nesting(depth_, kMaxDescent, "expressions");
  Expression tuple = leaf(Kind::kTuple);
  do {
    const bool nested = tokens_.accept("(");
    Expression item = nested ? target() : name();
    if (nested) {
      tokens_.expect(")");
    } else if (allow_attribute && tokens_.accept(".")) {
      item = wrap(Kind::kAttribute, std::move(item), Text(tokens_.expect(Token::Kind::kName).text));
    }
    if (tuple.operands.empty() && !tokens_.at(",")) return item;
    add(tuple, std::move(item));
  } while (tokens_.accept(",") && !at_tuple_end());
  return tuple;
}

Expression ExpressionParser::expression() {
  const Nesting nesting(depth_, kMaxDescent, "expressions");
  Expression result = logical(Kind::kOr);
  while (tokens_.accept("if")) {
    Expression choice = wrap(Kind::kConditional, logical(Kind::kOr));
    add(choice, std::move(result));
    add(choice, tokens_.accept("else") ? expression() : leaf(Kind::kLiteral));
    result = std::move(choice);
  }
  return result;
}

Expression ExpressionParser::logical(Kind kind) {
  const char* word = kind == Kind::kOr ? "or" : "and";
  const auto operand = [&] { return kind == Kind::kOr ? logical(Kind::kAnd) : negation(); };
  Expression first = operand();
  if (!tokens_.at(word)) return first;
  Expression chain = wrap(kind, std::move(first));
  while (tokens_.accept(word)) add(chain, operand());
  return chain;
}

Expression ExpressionParser::negation() {
  if (!tokens_.accept("not")) return binary(0);
  const Nesting nesting(depth_, kMaxDescent, "expressions");
  return wrap(Kind::kNot, negation());
}

std::optional<Operator> ExpressionParser::accept_operator(std::span<const Operator> choices) {
  for (const Operator op : choices) {
    if (op == kNotIn && tokens_.at("in", 1) && tokens_.accept("not")) {
      tokens_.next();
      return op;
    }
    if (tokens_.accept(symbol(op))) return op;
  }
  return std::nullopt;
}

Expression ExpressionParser::binary(size_t level) {
  if (level == kLevels.size()) return unary(true);
  Expression first = binary(level + 1);
  std::optional<Operator> op = accept_operator(kLevels[level]);
  if (!op) return first;
  Expression chain = wrap(level == 0 ? Kind::kComparison : Kind::kArithmetic, std::move(first));
  for (; op; op = accept_operator(kLevels[level])) {
    chain.operators.push_back(*op);
    add(chain, binary(level + 1));
  }
  return chain;
}

Expression ExpressionParser::unary(bool with_filters) {
  const Nesting nesting(depth_, kMaxDescent, "expressions");
  Expression result;
  if (tokens_.at("-") || tokens_.at("+")) {
    const Kind sign = tokens_.next().text == "-" ? Kind::kNegative : Kind::kPositive;
    result = wrap(sign, unary(false));
  } else {
    result = postfix(primary());
  }
  while (with_filters) {
    if (tokens_.accept("|")) {
      result = filter(std::move(result));
    } else if (tokens_.accept("is")) {
      result = test(std::move(result));
    } else if (tokens_.accept("(")) {
      result = with_arguments(wrap(Kind::kCall, std::move(result)));
    } else {
      break;
    }
  }
  return result;
}

Expression ExpressionParser::primary() {
  if (tokens_.at(Token::Kind::kName)) {
    const std::optional<Value> value = constant(tokens_.peek().text);
    Expression word = leaf(value ? Kind::kLiteral : Kind::kName, value.value_or(Text(tokens_.peek().text)));
    tokens_.next();
    return word;
  }
  if (tokens_.at(Token::Kind::kString)) {
    std::string text;
    while (tokens_.at(Token::Kind::kString)) text += tokens_.next().text;
    return leaf(Kind::kLiteral, Text(text));
  }
  if (tokens_.at(Token::Kind::kInteger) || tokens_.at(Token::Kind::kFloat)) return number();
  if (tokens_.accept("[")) return collection(Kind::kList, "]");
  if (tokens_.accept("{")) return collection(Kind::kDict, "}");
  if (!tokens_.accept("(")) tokens_.fail_expecting("an expression");
  Expression inner = tokens_.at(")") ? leaf(Kind::kTuple) : expressions();
  tokens_.expect(")");
  return inner;
}

Expression ExpressionParser::number() {
  const Token& token = tokens_.next();
  if (token.kind == Token::Kind::kFloat) {
    if (const std::optional<double> value = parse_float(token.text)) return leaf(Kind::kLiteral, *value);
  } else if (const std::optional<Int> value = parse_integer(token.text, 0)) {
    return leaf(Kind::kLiteral, *value);
  }
  throw Error("'" + token.text + "' is not a number");
}

Expression ExpressionParser::collection(Kind kind, std::string_view closer) {
  Expression result = leaf(kind);
  while (!tokens_.at(closer)) {
    add(result, expression());
    if (kind == Kind::kDict) {
      tokens_.expect(":");
      add(result, expression());
    }
    if (!tokens_.accept(",")) break;
  }
  tokens_.expect(closer);
  return result;
}

Expression ExpressionParser::postfix(Expression owner) {
  while (true) {
    if (tokens_.accept("[")) {
      owner = subscript(std::move(owner));
    } else if (tokens_.accept("(")) {
      owner = with_arguments(wrap(Kind::kCall, std::move(owner)));
    } else if (!tokens_.accept(".")) {
      return owner;
    } else if (tokens_.at(Token::Kind::kInteger)) {
      owner = wrap(Kind::kItem, std::move(owner));
      add(owner, number());
    } else {
      owner = wrap(Kind::kAttribute, std::move(owner), Text(tokens_.expect(Token::Kind::kName).text));
    }
  }
}

Expression ExpressionParser::subscript(Expression owner) {
  const auto bound = [&] { return tokens_.at(":") || tokens_.at("]") ? leaf(Kind::kLiteral, None{}) : expression(); };
  Expression result = wrap(Kind::kItem, std::move(owner));
  add(result, bound());
  if (tokens_.accept(":")) {
    result.kind = Kind::kSlice;
    add(result, bound());
    add(result, tokens_.accept(":") ? bound() : leaf(Kind::kLiteral, None{}));
  }
  if (tokens_.at(",")) throw Error(unsupported("a subscript of several parts"));
  tokens_.expect("]");
  return result;
}

Text ExpressionParser::dotted_name() {
  std::string text = tokens_.expect(Token::Kind::kName).text;
  while (tokens_.accept(".")) text += "." + tokens_.expect(Token::Kind::kName).text;
  return Text(text);
}

Expression ExpressionParser::filter(Expression subject) {
  Expression result = wrap(Kind::kFilter, std::move(subject), dotted_name());
  if (tokens_.accept("(")) return with_arguments(std::move(result));
  return result;
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = tokens_.accept("not");
  Expression result = wrap(Kind::kTest, std::move(subject), dotted_name());
  const bool at_name = tokens_.at(Token::Kind::kName) && !tokens_.at("else") && !tokens_.at("or") && !tokens_.at("and");
  const bool at_literal = tokens_.at(Token::Kind::kString) || tokens_.at(Token::Kind::kInteger) ||
                          tokens_.at(Token::Kind::kFloat) || tokens_.at("[") || tokens_.at("{");
  if (tokens_.at("is")) throw Error("tests cannot be chained with 'is'");
  if (tokens_.accept("(")) {
    result = with_arguments(std::move(result));
  } else if (at_name || at_literal) {
    add(result, postfix(primary()));
  }
  if (negated) return wrap(Kind::kNot, std::move(result));
  return result;
}

Expression ExpressionParser::with_arguments(Expression call) {
  bool after_named = false;
  while (!tokens_.at(")")) {
    Passing passing = Passing::kPositional;
    Text keyword;
    if (tokens_.accept("*")) {
      passing = Passing::kSpreadList;
    } else if (tokens_.accept("**")) {
      passing = Passing::kSpreadDict;
    } else if (tokens_.at("=", 1)) {
      passing = Passing::kNamed;
      keyword = Text(tokens_.expect(Token::Kind::kName).text);
      tokens_.next();
      after_named = true;
    } else if (after_named) {
      throw Error("a positional argument follows a named one");
    }
    add(call, expression());
    call.operands.back().passing = passing;
    call.operands.back().keyword = keyword;
    if (!tokens_.accept(",")) break;
  }
  tokens_.expect(")");
  return call;
}

}  // namespace tf::jinja
