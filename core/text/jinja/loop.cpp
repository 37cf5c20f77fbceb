#include "core/text/jinja/loop.h"

#include "core/text/jinja/budget.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/function.h"
#include "core/text/jinja/printing.h"

namespace tf::jinja {

const Value* Loop::advance() {
  const Value* next = item(turns_);
  if (next != nullptr) ++turns_;
  return next;
}

void Loop::finish() {
  if (filter_) examined_ = items_.size();
  filter_ = nullptr;
}

const Value* Loop::item(size_t turn) {
  while (accepted_.size() <= turn && examined_ < items_.size()) {
    Budget::spend();
    const size_t position = examined_++;
    if (!filter_ || filter_(items_[position])) accepted_.push_back(position);
  }
  return turn < accepted_.size() ? &items_[accepted_[turn]] : nullptr;
}

size_t Loop::length() {
  item(items_.size());
  return accepted_.size();
}

// It remembers its arguments as text, so that they cannot lead back to it.
Value Loop::make_changed() {
  return make_function([previous = Value()](const Arguments& arguments) mutable -> Value {
    const Value current = repr(List(arguments.positional));
    return std::exchange(previous, current) != current;
  });
}

Value Loop::attribute(const Text& name) {
  const std::string_view key = name.view();
  if (key == "index") return turns_;
  if (key == "index0") return turns_ - 1;
  if (key == "first") return turns_ == 1;
  if (key == "last") return item(turns_) == nullptr;
  if (key == "length") return length();
  if (key == "revindex") return length() - turns_ + 1;
  if (key == "revindex0") return length() - turns_;
  if (key == "previtem" && turns_ > 1) return *item(turns_ - 2);
  if (key == "nextitem" && item(turns_) != nullptr) return *item(turns_);
  if (key == "depth") return 1;
  if (key == "depth0") return 0;
  if (key == "changed") {
    if (!changed_) changed_ = make_changed();
    return *changed_;
  }
  if (key == "cycle") {
    return make_function([turn = turns_ - 1](const Arguments& arguments) {
      if (arguments.positional.empty()) throw Error("there is nothing to cycle through");
      return arguments.positional[turn % arguments.positional.size()];
    });
  }
  return Object::attribute(name);
}

}  // namespace tf::jinja
