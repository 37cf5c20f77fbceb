#include "sdk/checkpoint/config.h"

#include <fmt/core.h>

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cmath>
#include <limits>

#include "sdk/error.h"

namespace tf::sdk {
namespace {

namespace json = boost::json;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::pair<std::string_view, double> kNonFinite[] = {
    {"Infinity", kInfinity}, {"-Infinity", -kInfinity}, {"NaN", std::numeric_limits<double>::quiet_NaN()}};

std::string shown(const json::value& value) {
  constexpr size_t kMaxLength = 80;
  if (value.is_double()) return fmt::format("{}", value.get_double());
  if (value.is_object()) return "an object";
  if (value.is_array()) return "a list";
  const std::string text = json::serialize(value);
  return text.size() <= kMaxLength ? text : "a long text";
}

}  // namespace

Config::Config(std::shared_ptr<const json::value> value, std::string path)
    : value_(std::move(value)), path_(std::move(path)) {}

Config Config::parse(std::string_view text, const std::string& file) {
  boost::system::error_code error;
  auto root = std::make_shared<const json::value>(
      json::parse(text, error, json::make_shared_resource<json::monotonic_resource>()));
  if (error) throw Error(TF_BAD_CHECKPOINT, fmt::format("{} is not valid JSON: {}", file, error.message()));
  if (!root->is_object()) throw Error(TF_BAD_CHECKPOINT, fmt::format("{} does not hold a JSON object", file));
  return {std::move(root), file + ":"};
}

std::optional<Config> Config::read(const tf_checkpoint& checkpoint, const char* file) {
  const char* text = checkpoint.document(&checkpoint, file);
  if (text == nullptr) return std::nullopt;
  return parse(text, is_gguf(checkpoint) ? "GGUF metadata" : file);
}

Config Config::child(const json::value& value, std::string path) const { return {{value_, &value}, std::move(path)}; }

std::string Config::path_of(std::string_view key) const {
  return fmt::format("{}{}{}", path_, path_.ends_with(':') ? ' ' : '.', key);
}

bool Config::is_list() const { return value_->is_array(); }

std::optional<Config> Config::find(std::string_view key) const {
  if (!value_->is_object()) refuse(TF_BAD_CHECKPOINT, "must be an object");
  const json::value* member = value_->get_object().if_contains(key);
  if (member == nullptr || member->is_null()) return std::nullopt;
  return child(*member, path_of(key));
}

Config Config::at(std::string_view key) const {
  std::optional<Config> member = find(key);
  if (!member) throw Error(TF_BAD_CHECKPOINT, path_of(key) + " is missing");
  return *std::move(member);
}

std::vector<Config> Config::items() const {
  if (!value_->is_array()) refuse(TF_BAD_CHECKPOINT, "must be a list");
  std::vector<Config> all;
  for (const json::value& item : value_->get_array())
    all.push_back(child(item, fmt::format("{}[{}]", path_, all.size())));
  return all;
}

std::vector<std::pair<std::string_view, Config>> Config::members() const {
  if (!value_->is_object()) refuse(TF_BAD_CHECKPOINT, "must be an object");
  std::vector<std::pair<std::string_view, Config>> all;
  for (const auto& member : value_->get_object())
    all.emplace_back(member.key(), child(member.value(), path_of(member.key())));
  return all;
}

uint32_t Config::as_integer(uint32_t least, uint32_t most) const {
  const double value = value_->is_number() ? as_number() : -1;
  if (!(value >= least && value <= most && value == std::floor(value))) {
    refuse(TF_BAD_CHECKPOINT, fmt::format("must be a whole number from {} to {}", least, most));
  }
  return static_cast<uint32_t>(value);
}

double Config::as_number() const {
  if (value_->is_number()) return value_->to_number<double>();
  if (value_->is_object() && has("__float__")) {
    const std::string name = text("__float__");
    for (const auto& [word, value] : kNonFinite) {
      if (name == word) return value;
    }
  }
  refuse(TF_BAD_CHECKPOINT, "must be a number");
}

bool Config::as_flag() const {
  if (!value_->is_bool()) refuse(TF_BAD_CHECKPOINT, "must be true or false");
  return value_->get_bool();
}

std::string Config::as_text() const {
  if (!value_->is_string()) refuse(TF_BAD_CHECKPOINT, "must be text");
  return {value_->get_string().data(), value_->get_string().size()};
}

uint32_t Config::size(std::string_view key, std::optional<uint32_t> fallback) const {
  return fallback && !has(key) ? *fallback : at(key).as_integer(1, kMaxSize);
}

double Config::positive(std::string_view key, std::optional<double> fallback) const {
  if (fallback && !has(key)) return *fallback;
  const Config member = at(key);
  const double value = member.as_number();
  if (!(value >= std::numeric_limits<float>::min() && value <= std::numeric_limits<float>::max())) {
    member.refuse(TF_BAD_CHECKPOINT, "must be a finite number above 0");
  }
  return value;
}

bool Config::flag(std::string_view key, bool fallback) const { return has(key) ? at(key).as_flag() : fallback; }

std::string Config::text(std::string_view key, const std::optional<std::string>& fallback) const {
  return fallback && !has(key) ? *fallback : at(key).as_text();
}

void Config::require_off(std::string_view key) const {
  if (flag(key, false)) at(key).refuse(TF_UNSUPPORTED, "only false is supported");
}

void Config::require_text(std::string_view key, std::string_view supported) const {
  if (has(key) && text(key) != supported)
    at(key).refuse(TF_UNSUPPORTED, fmt::format("only \"{}\" is supported", supported));
}

void Config::require_absent(std::string_view key) const {
  if (has(key)) at(key).refuse(TF_UNSUPPORTED, "only null is supported");
}

void Config::require_multiple(std::string_view key, uint32_t value, std::string_view divisor_key,
                              uint32_t divisor) const {
  if (value % divisor == 0) return;
  throw Error(TF_BAD_CHECKPOINT, fmt::format("{} is {}, but must be a multiple of {}, which is {}", path_of(key), value,
                                             divisor_key, divisor));
}

void Config::refuse(tf_status status, std::string_view reason) const {
  throw Error(status, fmt::format("{} is {}, but {}", path_, shown(*value_), reason));
}

}  // namespace tf::sdk
