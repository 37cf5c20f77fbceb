#include "core/text/jinja/access.h"

#include <algorithm>
#include <optional>

#include "core/text/jinja/error.h"
#include "core/text/jinja/methods.h"
#include "core/text/jinja/printing.h"
#include "core/text/jinja/strings.h"
#include "core/text/jinja/unicode.h"

namespace tf::jinja {
namespace {

bool is_indexable(const Value& value) {
  const auto* list = value.get_if<List>();
  return value.is<Text>() || (list != nullptr && list->is_indexable());
}

// Items or characters [begin, end) of an indexable value.
Value contiguous(const Value& value, size_t begin, size_t end) {
  if (const auto* list = value.get_if<List>()) return list->sublist(begin, end);
  const Text tail = value.text().substr(char_offset(value.text().view(), begin));
  return tail.substr(0, char_offset(tail.view(), end - begin));
}

std::optional<Value> find_item(const Value& value, const Value& key) {
  if (const auto* dict = value.get_if<Dict>()) {
    const Value* found = dict->find(key);
    return found == nullptr ? std::nullopt : std::optional(*found);
  }
  if (!key.is_integral() || !is_indexable(value)) return std::nullopt;
  const auto size = static_cast<int64_t>(length(value));
  const int64_t index = key.index() < 0 ? key.index() + size : key.index();
  if (index < 0 || index >= size) return std::nullopt;
  return value.is<Text>() ? contiguous(value, index, index + 1) : (*value.get_if<List>())[index];
}

std::optional<Value> find_attribute(const Value& value, const Text& name) {
  if (const auto* object = value.get_if<ObjectPtr>()) return (*object)->attribute(name);
  return find_method(value, name);
}

}  // namespace

Value get_attribute(const Value& value, const Text& name) {
  value.require_defined();
  if (auto attribute = find_attribute(value, name)) return std::move(*attribute);
  if (auto item = find_item(value, name)) return std::move(*item);
  return Undefined{name, value.type_name()};
}

Value get_item(const Value& value, const Value& key) {
  value.require_defined();
  if (auto item = find_item(value, key)) return std::move(*item);
  if (auto attribute = key.is<Text>() ? find_attribute(value, key.text()) : std::nullopt) return std::move(*attribute);
  return Undefined{key.is<Text>() || key.is_number() ? to_text(key) : Text(key.type_name()), value.type_name()};
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!is_indexable(value)) value.fail_as("a string or a list to slice");
  const int64_t stride = step.is<None>() ? 1 : step.index();
  if (stride == 0) throw Error("a slice's step cannot be zero");
  const auto size = static_cast<int64_t>(length(value));
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto position = [&](const Value& bound, int64_t fallback) {
    if (bound.is<None>()) return fallback;
    return std::clamp(bound.index() < 0 ? bound.index() + size : bound.index(), lowest, highest);
  };
  const int64_t begin = position(start, stride > 0 ? lowest : highest);
  const int64_t end = position(stop, stride > 0 ? highest : lowest);
  if (stride == 1) return contiguous(value, begin, std::max(begin, end));

  const List items = iterate(value);
  std::vector<Value> picked;
  for (int64_t i = begin; stride > 0 ? i < end : i > end; i += stride) picked.push_back(items[i]);
  if (const auto* list = value.get_if<List>()) return List(std::move(picked), list->kind());
  return join(Text(), List(std::move(picked)));
}

bool is_iterable(const Value& value) {
  return value.is<List>() || value.is<Dict>() || value.is<Text>() || value.is<Undefined>();
}

List iterate(const Value& value) {
  if (const auto* list = value.get_if<List>()) return list->take(list->size());
  if (const auto* dict = value.get_if<Dict>()) return dict->keys().as(List::Kind::kList);
  if (const auto* text = value.get_if<Text>()) return characters(*text);
  if (!value.is<Undefined>()) value.fail_as("something to iterate over");
  return List(std::vector<Value>());
}

size_t length(const Value& value) {
  const auto* list = value.get_if<List>();
  if (list != nullptr && list->kind() != List::Kind::kGenerator) return list->size();
  if (const auto* dict = value.get_if<Dict>()) return dict->entries().size();
  if (const auto* text = value.get_if<Text>()) return count_chars(text->view());
  if (!value.is<Undefined>()) value.fail_as("something with a length");
  return 0;
}

}  // namespace tf::jinja
