#include "host/api/fields.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/util/error.h"
#include "host/api/json_text.h"

namespace tf::host {
namespace {

namespace json = boost::json;

// Also 5.0, which is how some clients write 5.
std::optional<int64_t> whole_number(const json::value& value) {
  if (value.is_int64()) return value.get_int64();
  const double* number = value.if_double();
  if (number == nullptr || std::trunc(*number) != *number || std::abs(*number) > 0x1p53) return std::nullopt;
  return static_cast<int64_t>(*number);
}

std::string describe(const json::value& value) {
  if (value.is_object()) return "an object";
  if (value.is_array()) return "an array";
  if (value.is_string()) return "a string";
  return to_json_text(value);
}

}  // namespace

Field::Field(const json::value* value, std::string path)
    : value_(value != nullptr && value->is_null() ? nullptr : value), path_(std::move(path)) {}

std::string Field::name() const { return path_.empty() ? "the request's body" : "'" + path_ + "'"; }

Field Field::operator[](std::string_view key) const {
  return {value_ != nullptr ? object().if_contains(key) : nullptr,
          path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key)};
}

Field Field::element(size_t index) const { return {&array()[index], fmt::format("{}[{}]", path_, index)}; }

std::vector<Field> Field::elements() const {
  std::vector<Field> fields;
  for (size_t i = 0; value_ != nullptr && i < array().size(); ++i) fields.push_back(element(i));
  return fields;
}

std::vector<Field> Field::parts() const {
  if (value_ != nullptr && !is_string() && !is_array()) refuse("must be a string or an array of parts");
  return is_string() ? std::vector{*this} : elements();
}

const json::value& Field::value() const {
  if (value_ == nullptr) refuse("is required");
  return *value_;
}

const json::object& Field::object() const {
  if (!value().is_object()) refuse_type("an object");
  return value_->get_object();
}

const json::array& Field::array() const {
  if (!value().is_array()) refuse_type("an array");
  return value_->get_array();
}

std::string Field::string() const {
  if (!value().is_string()) refuse_type("a string");
  return std::string(value_->get_string());
}

std::string Field::one_of(std::span<const std::string_view> words) const {
  std::string word = string();
  if (std::ranges::find(words, word) == words.end()) {
    refuse(fmt::format(R"(must be {} or {}, not "{}")", fmt::join(words.begin(), words.end() - 1, ", "), words.back(),
                       word));
  }
  return word;
}

std::vector<int32_t> Field::token_ids() const {
  std::vector<int32_t> ids;
  ids.reserve(array().size());
  for (const json::value& entry : array()) {
    const auto id = whole_number(entry);
    if (!id) element(ids.size()).refuse("must be a token id, not " + describe(entry));
    if (*id < 0 || *id > std::numeric_limits<int32_t>::max()) {
      element(ids.size()).refuse(fmt::format("is token id {}, which is out of range", *id));
    }
    ids.push_back(static_cast<int32_t>(*id));
  }
  return ids;
}

std::optional<bool> Field::boolean() const {
  if (value_ == nullptr) return std::nullopt;
  if (!value_->is_bool()) refuse_type("true or false");
  return value_->get_bool();
}

std::optional<float> Field::number() const {
  if (value_ == nullptr) return std::nullopt;
  if (!value_->is_number()) refuse_type("a number");
  const auto number = value_->to_number<double>();
  if (std::abs(number) > std::numeric_limits<float>::max()) refuse("is out of range");
  return static_cast<float>(number);
}

std::optional<int64_t> Field::integer(int64_t least, int64_t most) const {
  if (value_ == nullptr) return std::nullopt;
  const auto number = whole_number(*value_);
  if (!number || *number < least || *number > most) refuse_type(fmt::format("an integer from {} to {}", least, most));
  return number;
}

void Field::refuse(const std::string& complaint, const std::string& code) const {
  throw core::InputError(name() + " " + complaint, code);
}

void Field::refuse_type(const std::string& wanted) const { refuse("must be " + wanted + ", not " + describe(*value_)); }

}  // namespace tf::host
