#include "core/text/jinja/tests.h"

#include "core/text/jinja/access.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/filters.h"
#include "core/text/jinja/operators.h"
#include "core/text/jinja/printing.h"
#include "core/text/jinja/strings.h"

namespace tf::jinja {
namespace {

Builtin find_test(std::string_view name);

template <typename T>
bool has_type(const Value& self) {
  return self.is<T>();
}

template <bool kWhich>
bool is_boolean(const Value& self) {
  return self.is<bool>() && self.truthy() == kWhich;
}

template <int kRemainder>
bool has_parity(const Value& self) {
  return apply(Operator::kModulo, self, 2) == kRemainder;
}

bool is_defined(const Value& self) { return !self.is<Undefined>(); }
bool is_number(const Value& self) { return self.is_number(); }
bool is_escaped(const Value& self) { return self.is<Text>() && self.text().is_markup(); }
bool prints_lower(const Value& self) { return is_all_lower(to_text(self)); }
bool prints_upper(const Value& self) { return is_all_upper(to_text(self)); }
bool names_filter(const Value& self) { return self.is<Text>() && find_filter(self.text().view()) != nullptr; }
bool names_test(const Value& self) { return self.is<Text>() && find_test(self.text().view()) != nullptr; }

// Whatever has a length and takes a subscript: strings, maps and the undefined too.
bool is_sequence(const Value& self) {
  return self.is<List>() ? self.get_if<List>()->is_indexable() : is_iterable(self);
}

bool is_callable(const Value& self) {
  return self.is<Undefined>() || (self.is<ObjectPtr>() && (*self.get_if<ObjectPtr>())->is_callable());
}

template <Operator kOperator>
Value compares(const Value& self, const Arguments& arguments) {
  return apply(kOperator, self, arguments.only(kOperator == Operator::kIn ? "seq" : "other"));
}

Value is_divisible(const Value& self, const Arguments& arguments) {
  return apply(Operator::kModulo, self, arguments.only("num")) == 0;
}

// Immutable values have no identity here, so equal ones of one type count as the same.
Value is_same(const Value& self, const Arguments& arguments) {
  const Value other = arguments.only("other");
  return !self.is<Undefined>() && std::string_view(self.type_name()) == other.type_name() && self == other;
}

constexpr NamedBuiltin kTests[] = {
    {"defined", without_arguments<is_defined>},
    {"undefined", without_arguments<has_type<Undefined>>},
    {"none", without_arguments<has_type<None>>},
    {"string", without_arguments<has_type<Text>>},
    {"mapping", without_arguments<has_type<Dict>>},
    {"iterable", without_arguments<is_iterable>},
    {"sequence", without_arguments<is_sequence>},
    {"boolean", without_arguments<has_type<bool>>},
    {"true", without_arguments<is_boolean<true>>},
    {"false", without_arguments<is_boolean<false>>},
    {"number", without_arguments<is_number>},
    {"integer", without_arguments<has_type<Int>>},
    {"float", without_arguments<has_type<double>>},
    {"callable", without_arguments<is_callable>},
    {"escaped", without_arguments<is_escaped>},
    {"lower", without_arguments<prints_lower>},
    {"upper", without_arguments<prints_upper>},
    {"filter", without_arguments<names_filter>},
    {"test", without_arguments<names_test>},
    {"even", without_arguments<has_parity<0>>},
    {"odd", without_arguments<has_parity<1>>},
    {"divisibleby", is_divisible},
    {"sameas", is_same},
    {"in", compares<Operator::kIn>},
    {"==", compares<Operator::kEqual>},
    {"eq", compares<Operator::kEqual>},
    {"equalto", compares<Operator::kEqual>},
    {"!=", compares<Operator::kNotEqual>},
    {"ne", compares<Operator::kNotEqual>},
    {"<", compares<Operator::kLess>},
    {"lt", compares<Operator::kLess>},
    {"lessthan", compares<Operator::kLess>},
    {"<=", compares<Operator::kLessEqual>},
    {"le", compares<Operator::kLessEqual>},
    {">", compares<Operator::kGreater>},
    {"gt", compares<Operator::kGreater>},
    {"greaterthan", compares<Operator::kGreater>},
    {">=", compares<Operator::kGreaterEqual>},
    {"ge", compares<Operator::kGreaterEqual>},
};

Builtin find_test(std::string_view name) { return find_builtin(kTests, name); }

}  // namespace

Builtin require_test(std::string_view name) {
  const Builtin test = find_test(name);
  if (test == nullptr) throw Error(unsupported("the test '" + std::string(name) + "'"));
  return test;
}

}  // namespace tf::jinja
