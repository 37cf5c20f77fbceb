// Calling built-in functions: globals, methods, filters and tests.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/text/jinja/value.h"

namespace tf::jinja {

struct Parameter {
  Parameter(const char* parameter_name) : name(parameter_name) {}
  Parameter(const char* parameter_name, Value value) : name(parameter_name), fallback(std::move(value)) {}

  const char* name;
  std::optional<Value> fallback;  // none if the parameter is required
};

struct Arguments {
  std::vector<Value> positional;
  std::vector<Dict::Entry> named;

  // One value for each parameter, by Python's rules:
  //   const auto [old, replacement, count] = arguments.bind({{"old"}, {"new"}, {"count", -1}});
  template <size_t N>
  std::array<Value, N> bind(const Parameter (&parameters)[N]) const {
    std::array<Value, N> values;
    bind_into(parameters, values);
    return values;
  }
  Value only(const Parameter& parameter) const;
  void expect_none() const { bind_into({}, {}); }
  const Value* find(std::string_view name) const;

 private:
  void bind_into(std::span<const Parameter> parameters, std::span<Value> values) const;
};

// A method, filter or test: `self` is what stands left of the dot, the bar or the `is`.
using Builtin = Value (*)(const Value& self, const Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

// Null if the table lacks the name.
Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name);

// Makes a Builtin of a function of `self` alone.
template <auto kFunction>
Value without_arguments(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return kFunction(self);
}

// A callable value. `depth` is that of the values that `body` holds.
Value make_function(std::function<Value(const Arguments&)> body, int depth = 0);

}  // namespace tf::jinja
