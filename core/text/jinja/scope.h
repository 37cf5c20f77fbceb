#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "core/text/jinja/value.h"

namespace tf::jinja {

// The variables of the top level, a turn of a loop, a macro's call or a `set`, `filter` or `with` block. An assignment
// never reaches an outer scope. Always held by a shared_ptr, so that a macro can tell when its own has ended.
class Scope : public std::enable_shared_from_this<Scope> {
 public:
  explicit Scope(const Scope* outer) : outer_(outer) {}

  const Value* find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
      for (const auto& [known, value] : scope->variables_) {
        if (known == name) return &value;
      }
    }
    return nullptr;
  }

  // `name` must outlive the scope.
  void set(std::string_view name, Value value) {
    for (auto& [known, old] : variables_) {
      if (known != name) continue;
      old = std::move(value);
      return;
    }
    variables_.emplace_back(name, std::move(value));
  }

  void clear() { variables_.clear(); }

 private:
  const Scope* outer_;
  std::vector<std::pair<std::string_view, Value>> variables_;
};

}  // namespace tf::jinja
