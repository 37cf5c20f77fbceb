#include "host/generation/tools/argument_types.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <cmath>
#include <set>
#include <vector>

#include "core/util/ascii.h"

namespace tf::host {
namespace {

namespace json = boost::json;

using Schemas = std::vector<const json::object*>;

// Calls are parsed on the model thread.
constexpr size_t kMostSchemas = 256;

// `schemas`, and all that their references and unions lead to.
Schemas with_branches(const json::value& root, const std::vector<const json::value*>& schemas) {
  Schemas found;
  const auto add = [&found](const json::value* schema) {
    const json::object* object = schema != nullptr ? schema->if_object() : nullptr;
    if (object == nullptr || found.size() == kMostSchemas || std::ranges::count(found, object) > 0) return;
    found.push_back(object);
  };
  std::ranges::for_each(schemas, add);
  for (size_t next = 0; next < found.size();) {
    const json::object& schema = *found[next++];
    if (const json::value* ref = schema.if_contains("$ref"); ref != nullptr && ref->is_string()) {
      boost::system::error_code missing;
      if (ref->get_string().starts_with('#')) add(root.find_pointer(ref->get_string().subview(1), missing));
    }
    for (const char* key : {"anyOf", "oneOf", "allOf"}) {
      const json::value* branches = schema.if_contains(key);
      if (branches == nullptr || !branches->is_array()) continue;
      for (const json::value& branch : branches->get_array()) add(&branch);
    }
  }
  return found;
}

Schemas schemas_of(const json::value& parameters, std::string_view key) {
  std::vector<const json::value*> named;
  std::vector<const json::value*> others;
  for (const json::object* schema : with_branches(parameters, {&parameters})) {
    const json::value* properties = schema->if_contains("properties");
    if (properties != nullptr && properties->is_object() && properties->get_object().contains(key)) {
      named.push_back(&properties->at(key));
    }
    others.push_back(schema->if_contains("additionalProperties"));
  }
  return with_branches(parameters, named.empty() ? others : named);
}

std::string_view type_of(const json::value& value) {
  if (value.is_double()) return std::trunc(value.get_double()) == value.get_double() ? "integer" : "number";
  if (value.is_number()) return "integer";
  if (value.is_string()) return "string";
  if (value.is_bool()) return "boolean";
  if (value.is_null()) return "null";
  return value.is_array() ? "array" : "object";
}

struct Allowed {
  std::set<std::string_view> types;  // empty: any
  bool lists_text = false;           // an enum has the very text, as a string
};

template <typename Visit>
void for_one_or_each(const json::value* values, const Visit& visit) {
  if (values == nullptr) return;
  if (!values->is_array()) return visit(*values);
  std::ranges::for_each(values->get_array(), visit);
}

Allowed allowed_by(const Schemas& schemas, std::string_view text) {
  Allowed allowed;
  const auto add_value = [&](const json::value& value) {
    allowed.types.insert(type_of(value));
    allowed.lists_text |= value.is_string() && value.get_string() == text;
  };
  bool is_nullable = false;
  for (const json::object* schema : schemas) {
    for_one_or_each(schema->if_contains("type"), [&](const json::value& type) {
      if (type.is_string()) allowed.types.insert(type.get_string());
    });
    for_one_or_each(schema->if_contains("enum"), add_value);
    if (const json::value* constant = schema->if_contains("const")) add_value(*constant);
    const json::value* nullable = schema->if_contains("nullable");
    is_nullable |= nullable != nullptr && nullable->is_bool() && nullable->get_bool();
  }
  if (is_nullable && !allowed.types.empty()) allowed.types.insert("null");
  if (allowed.types.contains("number")) allowed.types.insert("integer");
  return allowed;
}

}  // namespace

std::string_view as_json_literal(std::string_view text) {
  if (text == "True") return "true";
  if (text == "False") return "false";
  return text == "None" ? "null" : text;
}

std::optional<json::value> parse_models_json(std::string_view text) {
  json::parse_options options;
  options.max_depth = kMostJsonDepth;
  boost::system::error_code error;
  json::value value = json::parse(text, error, {}, options);
  if (error) return std::nullopt;
  return value;
}

std::string typed_argument(const json::value& parameters, std::string_view key, std::string_view text) {
  const Allowed allowed = allowed_by(schemas_of(parameters, key), text);
  std::string_view literal = as_json_literal(core::trim_ascii(text));
  const std::optional<json::value> value = allowed.lists_text ? std::nullopt : parse_models_json(literal);
  if (!value || value->is_string() || !(allowed.types.empty() || allowed.types.contains(type_of(*value)))) {
    return json::serialize(json::string_view(text));
  }
  const bool wants_integer = allowed.types.contains("integer") && !allowed.types.contains("number");
  if (wants_integer && literal.ends_with(".0")) literal.remove_suffix(2);
  return std::string(literal);  // the model's own digits, which a round trip through a double could change
}

}  // namespace tf::host
