#include "core/text/jinja/evaluator.h"

#include "core/text/jinja/access.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/filters.h"
#include "core/text/jinja/tests.h"

namespace tf::jinja {

using Kind = Expression::Kind;
using Passing = Expression::Passing;

Evaluator::Visit::Visit(Evaluator& evaluator, int line)
    : nesting_(evaluator.depth_, kMaxEvaluationDepth, "macro calls"),
      line_(evaluator.line_),
      outer_line_(std::exchange(evaluator.line_, line)) {}

Value Evaluator::evaluate(const Expression& expression, const Scope& scope) {
  if (expression.kind == Kind::kLiteral) return expression.value;
  Visit visit(*this, expression.line);
  Value value = dispatch(expression, scope);
  visit.leave();
  return value;
}

Value Evaluator::dispatch(const Expression& expression, const Scope& scope) {
  switch (expression.kind) {
    case Kind::kLiteral:
      break;
    case Kind::kName:
      return look_up(expression.value, scope);
    case Kind::kBody:
      return *scope.find(kBodyVariable);
    case Kind::kList:
    case Kind::kTuple:
    case Kind::kDict:
      return collection(expression, scope);
    case Kind::kAttribute:
    case Kind::kItem:
    case Kind::kSlice:
      return look_inside(expression, scope);
    case Kind::kCall:
      return call(expression, scope);
    case Kind::kFilter:
    case Kind::kTest:
      return builtin(expression, scope);
    case Kind::kNot:
    case Kind::kNegative:
    case Kind::kPositive:
      return unary(expression, scope);
    case Kind::kAnd:
    case Kind::kOr:
      return logical(expression, scope);
    case Kind::kArithmetic:
    case Kind::kComparison:
      return chain(expression, scope);
    case Kind::kConditional:
      return evaluate(expression.operands[evaluate(expression.operands[0], scope).truthy() ? 1 : 2], scope);
  }
  return expression.value;
}

Value Evaluator::look_up(const Value& name, const Scope& scope) const {
  const Value* found = scope.find(name.text().view());
  if (found == nullptr) found = variables_.find(name);
  if (found == nullptr) found = globals_.find(name);
  return found != nullptr ? *found : Undefined{name.text()};
}

Value Evaluator::collection(const Expression& expression, const Scope& scope) {
  std::vector<Value> items;
  items.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) items.push_back(evaluate(operand, scope));
  if (expression.kind != Kind::kDict) {
    return List(std::move(items), expression.kind == Kind::kList ? List::Kind::kList : List::Kind::kTuple);
  }
  std::vector<Dict::Entry> entries;
  for (size_t i = 0; i < items.size(); i += 2) entries.emplace_back(items[i], items[i + 1]);
  return Dict(std::move(entries));
}

Value Evaluator::look_inside(const Expression& expression, const Scope& scope) {
  const auto operand = [&](size_t index) { return evaluate(expression.operands[index], scope); };
  const Value owner = operand(0);
  if (expression.kind == Kind::kAttribute) return get_attribute(owner, expression.value.text());
  const Value key = operand(1);
  if (expression.kind == Kind::kItem) return get_item(owner, key);
  const Value stop = operand(2);
  return get_slice(owner, key, stop, operand(3));
}

Arguments Evaluator::arguments(const Expression& expression, const Scope& scope) {
  Arguments result;
  for (const Expression& operand : std::span(expression.operands).subspan(1)) {
    Value value = evaluate(operand, scope);
    if (operand.passing == Passing::kPositional) {
      result.positional.push_back(std::move(value));
    } else if (operand.passing == Passing::kNamed) {
      result.named.emplace_back(operand.keyword, std::move(value));
    } else if (operand.passing == Passing::kSpreadList) {
      for (const Value& item : iterate(value)) result.positional.push_back(item);
    } else {
      if (!value.is<Dict>()) value.fail_as("a mapping");
      for (const Dict::Entry& entry : value.get_if<Dict>()->entries()) result.named.push_back(entry);
    }
  }
  return result;
}

Value Evaluator::call(const Expression& expression, const Scope& scope, const Value* caller) {
  Budget::spend();
  const Value function = evaluate(expression.operands[0], scope);
  Arguments given = arguments(expression, scope);
  if (caller != nullptr) given.named.emplace_back("caller", *caller);
  if (!function.is<ObjectPtr>()) function.fail_as("something to call");
  return (*function.get_if<ObjectPtr>())->call(given);
}

Value Evaluator::builtin(const Expression& expression, const Scope& scope) {
  const Value subject = evaluate(expression.operands[0], scope);
  const Arguments given = arguments(expression, scope);
  if (expression.builtin != nullptr) return expression.builtin(subject, given);
  const std::string_view name = expression.value.text().view();
  return (expression.kind == Kind::kFilter ? require_filter(name) : require_test(name))(subject, given);
}

Value Evaluator::unary(const Expression& expression, const Scope& scope) {
  const Value operand = evaluate(expression.operands[0], scope);
  if (expression.kind == Kind::kNot) return !operand.truthy();
  return expression.kind == Kind::kNegative ? negate(operand) : negate(negate(operand));
}

Value Evaluator::logical(const Expression& expression, const Scope& scope) {
  Value value;
  for (const Expression& operand : expression.operands) {
    value = evaluate(operand, scope);
    if (value.truthy() == (expression.kind == Kind::kOr)) break;
  }
  return value;
}

Value Evaluator::chain(const Expression& expression, const Scope& scope) {
  const bool compares = expression.kind == Kind::kComparison;
  Value left = evaluate(expression.operands[0], scope);
  for (size_t i = 0; i < expression.operators.size(); ++i) {
    Value right = evaluate(expression.operands[i + 1], scope);
    Value result = apply(expression.operators[i], left, right);
    if (compares && !result.truthy()) return false;
    left = std::move(compares ? right : result);
  }
  return compares ? Value(true) : left;
}

void Evaluator::assign(const Expression& target, const Value& value, Scope& scope) {
  if (target.kind == Kind::kName) {
    scope.set(target.value.text().view(), value);
  } else if (target.kind == Kind::kAttribute) {
    const Value owner = evaluate(target.operands[0], scope);
    auto* space = owner.is<ObjectPtr>() ? dynamic_cast<Namespace*>(owner.get_if<ObjectPtr>()->get()) : nullptr;
    if (space == nullptr) owner.fail_as("a namespace to assign to");
    space->set(target.value.text(), value);
  } else {
    const List items = iterate(value);
    if (items.size() != target.operands.size()) {
      throw Error("cannot unpack " + std::to_string(items.size()) + " values into " +
                  std::to_string(target.operands.size()));
    }
    for (size_t i = 0; i < items.size(); ++i) assign(target.operands[i], items[i], scope);
  }
}

}  // namespace tf::jinja
