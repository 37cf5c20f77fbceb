#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/text/jinja/value.h"

namespace tf::jinja {

// The `loop` variable of a for loop, which also drives it.
class Loop : public Object {
 public:
  using Filter = std::function<bool(const Value&)>;

  // `filter`, which may be empty, is asked about an item no sooner than needed: the body may change its answers.
  Loop(List items, Filter filter) : items_(std::move(items)), filter_(std::move(filter)) {}

  // Moves to the next item; null at the end.
  const Value* advance();
  // Drops the filter and what it has not seen. For when the loop's scope ends, which this object may outlive.
  void finish();

  const char* type_name() const override { return "LoopContext"; }
  Value attribute(const Text& name) override;
  int depth() const override { return items_.depth(); }

 private:
  // The item of that turn; null if there is none.
  const Value* item(size_t turn);
  size_t length();
  Value make_changed();

  List items_;
  Filter filter_;
  std::vector<size_t> accepted_;  // positions in items_
  size_t examined_ = 0;
  size_t turns_ = 0;
  std::optional<Value> changed_;
};

}  // namespace tf::jinja
