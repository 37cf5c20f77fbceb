#include "core/text/jinja/function.h"

#include <algorithm>

#include "core/text/jinja/error.h"

namespace tf::jinja {
namespace {

class Function : public Object {
 public:
  Function(std::function<Value(const Arguments&)> body, int depth) : body_(std::move(body)), depth_(depth) {}

  const char* type_name() const override { return "function"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return body_(arguments); }
  int depth() const override { return depth_; }

 private:
  std::function<Value(const Arguments&)> body_;
  int depth_;
};

}  // namespace

Value Arguments::only(const Parameter& parameter) const {
  Value value;
  bind_into({&parameter, 1}, {&value, 1});
  return value;
}

const Value* Arguments::find(std::string_view name) const {
  for (const auto& [key, value] : named) {
    if (key.text().view() == name) return &value;
  }
  return nullptr;
}

void Arguments::bind_into(std::span<const Parameter> parameters, std::span<Value> values) const {
  if (positional.size() > parameters.size()) {
    throw Error("expected at most " + std::to_string(parameters.size()) + " arguments, got " +
                std::to_string(positional.size()));
  }
  const auto unfilled = parameters.subspan(positional.size());
  for (const Dict::Entry& entry : named) {
    const std::string_view name = entry.first.text().view();
    if (std::none_of(unfilled.begin(), unfilled.end(), [&](const Parameter& p) { return p.name == name; })) {
      throw Error("unexpected argument '" + std::string(name) + "'");
    }
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    if (const Value* given = i < positional.size() ? &positional[i] : find(parameter.name)) {
      values[i] = *given;
    } else if (parameter.fallback) {
      values[i] = *parameter.fallback;
    } else {
      throw Error("missing argument '" + std::string(parameter.name) + "'");
    }
  }
}

Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name) {
  for (const NamedBuiltin& entry : table) {
    if (entry.name == name) return entry.function;
  }
  return nullptr;
}

Value make_function(std::function<Value(const Arguments&)> body, int depth) {
  return ObjectPtr(std::make_shared<Function>(std::move(body), depth));
}

}  // namespace tf::jinja
