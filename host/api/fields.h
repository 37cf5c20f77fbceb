#pragma once

#include <boost/json/value.hpp>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tf::host {

inline constexpr const char* kUnsupportedCode = "unsupported_parameter";

// A view of one value of a request, which knows its own path ("messages[2].role") and so can say what is wrong
// with it. A null counts as absent. Every failure is an InputError.
class Field {
 public:
  // The whole body.
  explicit Field(const boost::json::value& value) : Field(&value, {}) {}

  explicit operator bool() const { return value_ != nullptr; }
  bool is_string() const { return value_ != nullptr && value_->is_string(); }
  bool is_array() const { return value_ != nullptr && value_->is_array(); }
  bool is_object() const { return value_ != nullptr && value_->is_object(); }
  std::string name() const;

  // A member of this object; absent if this is.
  Field operator[](std::string_view key) const;
  // The elements of this array; none if it is absent.
  std::vector<Field> elements() const;
  // The same for a message's content, which may also be one string.
  std::vector<Field> parts() const;

  // These require the value.
  const boost::json::value& value() const;
  const boost::json::object& object() const;
  const boost::json::array& array() const;
  std::string string() const;
  std::string one_of(std::span<const std::string_view> words) const;
  std::string one_of(std::initializer_list<std::string_view> words) const { return one_of(std::span(words)); }
  std::vector<int32_t> token_ids() const;

  std::string string_or(const char* absent) const { return value_ != nullptr ? string() : absent; }

  // These give nothing for an absent one.
  std::optional<bool> boolean() const;
  std::optional<float> number() const;
  std::optional<int64_t> integer(int64_t least, int64_t most) const;

  // Throws "'PATH' COMPLAINT".
  [[noreturn]] void refuse(const std::string& complaint, const std::string& code = {}) const;

 private:
  Field(const boost::json::value* value, std::string path);
  Field element(size_t index) const;
  [[noreturn]] void refuse_type(const std::string& wanted) const;

  const boost::json::value* value_;
  std::string path_;
};

}  // namespace tf::host
