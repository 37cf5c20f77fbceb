#pragma once

#include <any>
#include <concepts>
#include <utility>

namespace tf::sdk {

template <typename Signature>
class Part;

// Holds a copy of any value whose const member `lower` has that signature. It needs no base class.
template <typename Result, typename... Args>
class Part<Result(Args...)> {
 public:
  Part() = default;

  template <typename T>
  requires(!std::derived_from<T, Part>) && requires(const T& value, Args... args) {
    { value.lower(args...) } -> std::same_as<Result>;
  }
  Part(T value)
      : value_(std::move(value)),
        lower_([](const std::any& held, Args... args) { return std::any_cast<const T&>(held).lower(args...); }) {}

  explicit operator bool() const { return value_.has_value(); }
  Result lower(Args... args) const { return lower_(value_, args...); }

  // Null if it holds something else.
  template <typename T>
  T* as() {
    return std::any_cast<T>(&value_);
  }
  template <typename T>
  const T* as() const {
    return std::any_cast<T>(&value_);
  }

 private:
  std::any value_;
  Result (*lower_)(const std::any&, Args...) = nullptr;
};

}  // namespace tf::sdk
