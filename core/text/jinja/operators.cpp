#include "core/text/jinja/operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <numeric>

#include "core/text/jinja/access.h"
#include "core/text/jinja/budget.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/formatting.h"
#include "core/text/jinja/numbers.h"
#include "core/text/jinja/printing.h"
#include "core/text/jinja/strings.h"

namespace tf::jinja {
namespace {

[[noreturn]] void fail_operands(Operator op, const Value& left, const Value& right) {
  left.require_defined();
  right.require_defined();
  throw Error("'" + std::string(symbol(op)) + "' cannot be applied to '" + left.type_name() + "' and '" +
              right.type_name() + "'");
}

const List* as_list_or_tuple(const Value& value) {
  const auto* list = value.get_if<List>();
  return list != nullptr && (list->kind() == List::Kind::kList || list->kind() == List::Kind::kTuple) ? list : nullptr;
}

Int checked_product(Int a, Int b) {
  if (__builtin_mul_overflow(a, b, &a)) fail_overflow();
  return a;
}

Int integer_power(Int base, Int exponent) {
  Int result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = checked_product(result, base);
    if (exponent > 1) base = checked_product(base, base);
  }
  return result;
}

Int integer_arithmetic(Operator op, Int a, Int b) {
  if (op == Operator::kMultiply) return checked_product(a, b);
  if (op == Operator::kPower) return integer_power(a, b);
  if (op == Operator::kAdd || op == Operator::kSubtract) {
    if (op == Operator::kAdd ? __builtin_add_overflow(a, b, &a) : __builtin_sub_overflow(a, b, &a)) fail_overflow();
    return a;
  }
  if (b == -1) return op == Operator::kModulo ? 0 : checked_product(a, b);  // the one division that can overflow
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return op == Operator::kModulo ? a % b + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0);
}

double float_arithmetic(Operator op, double a, double b) {
  if (op == Operator::kAdd) return a + b;
  if (op == Operator::kSubtract) return a - b;
  if (op == Operator::kMultiply) return a * b;
  if (op == Operator::kDivide) return a / b;
  if (op == Operator::kPower) {
    const double power = std::pow(a, b);
    if (!std::isfinite(power) && std::isfinite(a) && std::isfinite(b)) throw Error("a power is out of range");
    return power;
  }
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return op == Operator::kModulo ? std::copysign(remainder, b) : std::round((a - remainder) / b);
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  const bool divides = op == Operator::kDivide || op == Operator::kFloorDivide || op == Operator::kModulo;
  if (divides && right.number() == 0) throw Error("division by zero");
  const bool stays_integral = left.is_integral() && right.is_integral() && op != Operator::kDivide &&
                              (op != Operator::kPower || right.integer() >= 0);
  const Value result = stays_integral ? Value(integer_arithmetic(op, left.integer(), right.integer()))
                                      : Value(float_arithmetic(op, left.number(), right.number()));
  return result.with_origin(std::max(left.origin(), right.origin()));
}

Value add(const Value& left, const Value& right) {
  if (left.is<Text>() && right.is<Text>()) {
    if (!left.text().is_markup() && !right.text().is_markup()) return Text(left.text()).append(right.text());
    return escape_html(left.text()).append(escape_html(right.text()));
  }
  const List* a = as_list_or_tuple(left);
  const List* b = as_list_or_tuple(right);
  if (a == nullptr || b == nullptr || a->kind() != b->kind()) fail_operands(Operator::kAdd, left, right);
  return a->concat(*b);
}

Value multiply(const Value& left, const Value& right) {
  const Value& count = left.is_integral() ? left : right;
  const Value& sequence = left.is_integral() ? right : left;
  if (count.is_integral() && sequence.is<Text>()) return repeat(sequence.text(), count.index());
  const List* list = as_list_or_tuple(sequence);
  if (!count.is_integral() || list == nullptr) fail_operands(Operator::kMultiply, left, right);
  const size_t size = list->size() * std::clamp<int64_t>(count.index(), 0, kMaxLiveBytes);
  Budget::check_room(size * sizeof(Value));
  std::vector<Value> items(size);
  for (size_t i = 0; i < size; ++i) items[i] = (*list)[i % list->size()];
  return List(std::move(items), list->kind());
}

std::partial_ordering order(Operator op, const Value& left, const Value& right) {
  if (left.is_integral() && right.is_integral()) return left.integer() <=> right.integer();
  if (left.is_number() && right.is_number()) return left.number() <=> right.number();
  if (left.is<Text>() && right.is<Text>()) return left.text().view() <=> right.text().view();
  const List* a = as_list_or_tuple(left);
  const List* b = as_list_or_tuple(right);
  if (a == nullptr || b == nullptr || a->kind() != b->kind()) fail_operands(op, left, right);
  const auto [x, y] = std::mismatch(a->begin(), a->end(), b->begin(), b->end());
  if (x == a->end() || y == b->end()) return a->size() <=> b->size();
  return order(op, *x, *y);
}

bool contains(const Value& container, const Value& item) {
  if (const auto* text = container.get_if<Text>()) {
    if (!item.is<Text>()) fail_operands(Operator::kIn, item, container);
    return find_first(text->view(), item.text().view()) != std::string_view::npos;
  }
  if (const auto* dict = container.get_if<Dict>()) {
    item.require_hashable();
    return dict->find(item) != nullptr;
  }
  const List items = iterate(container);
  Budget::spend_on_bytes(items.size() * sizeof(Value));
  return std::find(items.begin(), items.end(), item) != items.end();
}

}  // namespace

std::string_view symbol(Operator op) {
  static constexpr std::array kSymbols = {"+",  "-",  "*", "/",  "//", "%",  "**", "~",
                                          "==", "!=", "<", "<=", ">",  ">=", "in", "not in"};
  return kSymbols.at(static_cast<size_t>(op));
}

Value apply(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::kConcat:
      return to_text(left).as_markup(false).append(to_text(right));
    case Operator::kEqual:
      return left == right;
    case Operator::kNotEqual:
      return left != right;
    case Operator::kLess:
      return std::is_lt(order(op, left, right));
    case Operator::kLessEqual:
      return std::is_lteq(order(op, left, right));
    case Operator::kGreater:
      return std::is_gt(order(op, left, right));
    case Operator::kGreaterEqual:
      return std::is_gteq(order(op, left, right));
    case Operator::kIn:
      return contains(right, left);
    case Operator::kNotIn:
      return !contains(right, left);
    default:
      break;
  }
  if (left.is_number() && right.is_number()) return arithmetic(op, left, right);
  if (op == Operator::kAdd) return add(left, right);
  if (op == Operator::kMultiply) return multiply(left, right);
  if (op == Operator::kModulo && left.is<Text>()) return format_percent(left.text(), right);
  fail_operands(op, left, right);
}

Value negate(const Value& value) {
  const Value negated = value.is_integral() ? Value(checked_product(value.integer(), -1)) : Value(-value.number());
  return negated.with_origin(value.origin());
}

bool less(const Value& left, const Value& right) { return std::is_lt(order(Operator::kLess, left, right)); }

std::vector<size_t> sorted_order(const List& keys, bool descending) {
  Budget::spend(keys.size());
  std::vector<size_t> positions(keys.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::stable_sort(positions.begin(), positions.end(),
                   [&](size_t a, size_t b) { return descending ? less(keys[b], keys[a]) : less(keys[a], keys[b]); });
  return positions;
}

}  // namespace tf::jinja
