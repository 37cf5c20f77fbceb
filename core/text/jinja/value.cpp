#include "core/text/jinja/value.h"

#include <algorithm>
#include <array>

#include "core/text/jinja/budget.h"
#include "core/text/jinja/error.h"

namespace tf::jinja {
namespace {

bool equal_lists(const List& a, const List& b) {
  Budget::spend();
  return a.kind() == b.kind() && std::equal(a.begin(), a.end(), b.begin(), b.end());
}

bool equal_dicts(const Dict& a, const Dict& b) {
  Budget::spend();
  return a.entries().size() == b.entries().size() &&
         std::all_of(a.entries().begin(), a.entries().end(), [&](const Dict::Entry& entry) {
           const Value* other = b.find(entry.first);
           return other != nullptr && *other == entry.second;
         });
}

}  // namespace

void Undefined::fail() const {
  if (owner != nullptr) throw Error("'" + std::string(owner) + " object' has no attribute '" + name.str() + "'");
  throw Error(name.empty() ? "a value is undefined" : "'" + name.str() + "' is undefined");
}

Value Object::attribute(const Text& name) { return Undefined{name, type_name()}; }

Value Object::call(const Arguments& /*arguments*/) {
  throw Error("'" + std::string(type_name()) + "' object is not callable");
}

Value::Value() = default;
Value::Value(Undefined undefined) : data_(std::move(undefined)) {}
Value::Value(None none) : data_(none) {}
Value::Value(bool boolean) : data_(std::in_place_type<bool>, boolean) {}
Value::Value(Int integer) : data_(std::in_place_type<Int>, integer) {}
Value::Value(double number) : data_(std::in_place_type<double>, number) {}
Value::Value(Text text) : data_(std::move(text)) {}
Value::Value(const char* text) : data_(Text(text)) {}
Value::Value(List list) : data_(std::move(list)) {}
Value::Value(Dict dict) : data_(std::move(dict)) {}
Value::Value(ObjectPtr object) : data_(std::move(object)) {}
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

const Text& Value::text() const {
  if (!is<Text>()) fail_as("a string");
  return std::get<Text>(data_);
}

Int Value::integer() const {
  if (const auto* boolean = get_if<bool>()) return *boolean ? 1 : 0;
  if (!is<Int>()) fail_as("an integer");
  return std::get<Int>(data_);
}

int64_t Value::index() const {
  constexpr Int kFar = Int{1} << 48;
  return static_cast<int64_t>(std::clamp(integer(), -kFar, kFar));
}

double Value::number() const {
  if (!is_number()) fail_as("a number");
  return is<double>() ? std::get<double>(data_) : static_cast<double>(integer());
}

void Value::fail_as(const std::string& expected) const {
  require_defined();
  throw Error("expected " + expected + ", not '" + type_name() + "'");
}

void Value::require_defined() const {
  if (const auto* undefined = get_if<Undefined>()) undefined->fail();
}

void Value::require_hashable() const {
  const auto* list = get_if<List>();
  if (is<Dict>() || (list != nullptr && list->kind() == List::Kind::kList)) fail_as("a hashable key");
}

bool Value::truthy() const {
  if (is_number()) return number() != 0;
  if (const auto* text = get_if<Text>()) return !text->empty();
  if (const auto* list = get_if<List>()) return list->kind() == List::Kind::kGenerator || !list->empty();
  if (const auto* dict = get_if<Dict>()) return !dict->entries().empty();
  return is<ObjectPtr>();
}

const char* Value::type_name() const {
  static constexpr std::array kByIndex = {"Undefined", "NoneType", "bool", "int", "float", "str", "list", "dict"};
  static constexpr std::array kByKind = {"list",        "tuple",      "range",    "dict_keys",
                                         "dict_values", "dict_items", "generator"};
  if (const auto* list = get_if<List>()) return kByKind.at(static_cast<size_t>(list->kind()));
  if (const auto* object = get_if<ObjectPtr>()) return (*object)->type_name();
  return kByIndex.at(data_.index());
}

int Value::depth() const {
  if (const auto* list = get_if<List>()) return list->depth();
  if (const auto* dict = get_if<Dict>()) return dict->depth();
  if (const auto* object = get_if<ObjectPtr>()) return (*object)->depth();
  return 0;
}

Origin Value::origin() const { return is<Text>() ? text().origin() : origin_; }

Value Value::with_origin(Origin origin) const {
  Value copy = *this;
  copy.origin_ = origin;
  return copy;
}

bool Value::operator==(const Value& other) const {
  if (is_integral() && other.is_integral()) return integer() == other.integer();
  if (is_number() && other.is_number()) return number() == other.number();
  if (data_.index() != other.data_.index()) return false;
  if (is<Text>()) return text().view() == other.text().view();
  if (const auto* list = get_if<List>()) return equal_lists(*list, *other.get_if<List>());
  if (const auto* dict = get_if<Dict>()) return equal_dicts(*dict, *other.get_if<Dict>());
  if (const auto* object = get_if<ObjectPtr>()) return *object == *other.get_if<ObjectPtr>();
  return true;
}

}  // namespace tf::jinja
