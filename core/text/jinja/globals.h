#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/text/jinja/budget.h"
#include "core/text/jinja/function.h"

namespace tf::jinja {

// The one value that a template can change.
class Namespace : public Object {
 public:
  void set(const Text& name, Value value) { attributes_.insert_or_assign(name.str(), std::move(value)); }
  void clear() { attributes_.clear(); }

  const char* type_name() const override { return "Namespace"; }
  Value attribute(const Text& name) override;

 private:
  static constexpr size_t kTypicalBytes = 512;

  Reservation reservation_{kTypicalBytes};
  std::map<std::string, Value, std::less<>> attributes_;
};

// The functions that every template can call, for one render.
class Globals {
 public:
  Globals();
  // Empties the render's namespaces, which may form cycles or chains too long to free by recursion.
  ~Globals();
  Globals(const Globals&) = delete;
  Globals& operator=(const Globals&) = delete;

  const Value* find(const Value& name) const { return functions_.find(name); }

 private:
  Value make_namespace(const Arguments& arguments);

  std::vector<std::shared_ptr<Namespace>> namespaces_;
  Dict functions_;
};

}  // namespace tf::jinja
