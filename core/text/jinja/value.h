// Python's values, as far as a sandboxed template can tell. All but an Object are immutable and cheap to copy.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "core/text/jinja/text.h"

namespace tf::jinja {

class Value;
struct Arguments;

using Int = __int128;  // holds JSON's signed and unsigned integers alike

struct None {};

// What a failed look-up gives. It prints as nothing and iterates as empty; most other uses throw.
struct Undefined {
  Text name;
  const char* owner = nullptr;  // the type that lacks `name`; null for a variable

  [[noreturn]] void fail() const;
};

// Every sequence but a string. Like Text, it is a window on storage that `x = x + [y]` extends in place.
class List {
 public:
  enum class Kind : uint8_t { kList, kTuple, kRange, kKeys, kValues, kItems, kGenerator };

  explicit List(std::vector<Value> items, Kind kind = Kind::kList);

  Kind kind() const { return kind_; }
  bool is_indexable() const { return kind_ <= Kind::kRange; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const Value* begin() const;
  const Value* end() const;
  const Value& operator[](size_t index) const;
  int depth() const;

  List as(Kind kind) const;
  List sublist(size_t begin, size_t end) const;
  List concat(const List& other) const;
  // Up to `count` items, as a list. A generator is used up by this.
  List take(size_t count) const;

 private:
  struct Storage;

  std::shared_ptr<Storage> storage_;
  uint32_t offset_ = 0;
  uint32_t size_ = 0;
  Kind kind_;
};

// Keeps the order of insertion.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  // A repeated key keeps its first place and its last value.
  explicit Dict(std::vector<Entry> entries);

  const std::vector<Entry>& entries() const;
  const Value* find(const Value& key) const;
  int depth() const;

  List keys() const;
  List values() const;
  List items() const;

 private:
  struct Storage;

  std::shared_ptr<const Storage> storage_;
};

// A function, a macro, a namespace or a loop.
class Object {
 public:
  virtual ~Object() = default;

  virtual const char* type_name() const = 0;
  virtual Value attribute(const Text& name);
  virtual bool is_callable() const { return false; }
  virtual Value call(const Arguments& arguments);
  // Of the values it holds.
  virtual int depth() const { return 0; }
};

using ObjectPtr = std::shared_ptr<Object>;

class Value {
 public:
  Value();  // undefined
  Value(Undefined undefined);
  Value(None none);
  Value(bool boolean);
  Value(Int integer);
  template <std::integral T>
  Value(T integer) : Value(static_cast<Int>(integer)) {}
  Value(double number);
  Value(Text text);
  Value(const char* text);
  Value(List list);
  Value(Dict dict);
  Value(ObjectPtr object);

  // Out of line, so that the variant's machinery is compiled once.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  template <typename T>
  const T* get_if() const {
    return std::get_if<T>(&data_);
  }
  template <typename T>
  bool is() const {
    return get_if<T>() != nullptr;
  }
  bool is_integral() const { return is<Int>() || is<bool>(); }
  bool is_number() const { return is_integral() || is<double>(); }

  // Each throws if the value is of another type.
  const Text& text() const;
  Int integer() const;
  int64_t index() const;  // the integer, clamped far beyond any length
  double number() const;
  [[noreturn]] void fail_as(const std::string& expected) const;
  void require_defined() const;
  void require_hashable() const;

  bool truthy() const;
  const char* type_name() const;
  // How deeply containers nest in it. It is bounded, so recursing over a value is safe.
  int depth() const;

  // A number, a boolean or None prints with its origin.
  Origin origin() const;
  Value with_origin(Origin origin) const;

  bool operator==(const Value& other) const;

 private:
  std::variant<Undefined, None, bool, Int, double, Text, List, Dict, ObjectPtr> data_;
  Origin origin_ = Origin::kTemplate;
};

}  // namespace tf::jinja
