#include "core/text/grammar/keywords.h"

#include <algorithm>
#include <boost/json/value.hpp>
#include <cmath>
#include <map>

namespace tf::core::grammar {
namespace {

constexpr size_t kMostTypes = 16;

enum class Form : uint8_t {
  kAnything,
  kRefused,
  kFlag,
  kText,
  kCount,
  kNumber,
  kBound,
  kType,
  kList,
  kNames,
  kSchema,
  kSchemas,
  kItems,
  kMap,
  kNot
};

struct Keyword {
  Form form;
  Types about = 0;  // 0: it only leads to other schemas
};

const Keyword* keyword_named(std::string_view name) {
  constexpr Types kNumber = kInteger | kFraction;
  static const std::map<std::string_view, Keyword> kKeywords = {{"$ref", {Form::kText}},
                                                                {"allOf", {Form::kSchemas}},
                                                                {"anyOf", {Form::kSchemas}},
                                                                {"oneOf", {Form::kSchemas}},
                                                                {"not", {Form::kNot}},
                                                                {"type", {Form::kType, kAnyType}},
                                                                {"enum", {Form::kList, kAnyType}},
                                                                {"const", {Form::kAnything, kAnyType}},
                                                                {"minimum", {Form::kNumber, kNumber}},
                                                                {"maximum", {Form::kNumber, kNumber}},
                                                                {"exclusiveMinimum", {Form::kBound, kNumber}},
                                                                {"exclusiveMaximum", {Form::kBound, kNumber}},
                                                                {"multipleOf", {Form::kNumber, kNumber}},
                                                                {"minLength", {Form::kCount, kString}},
                                                                {"maxLength", {Form::kCount, kString}},
                                                                {"pattern", {Form::kText, kString}},
                                                                {"format", {Form::kText, kString}},
                                                                {"items", {Form::kItems, kArray}},
                                                                {"prefixItems", {Form::kList, kArray}},
                                                                {"additionalItems", {Form::kSchema, kArray}},
                                                                {"minItems", {Form::kCount, kArray}},
                                                                {"maxItems", {Form::kCount, kArray}},
                                                                {"uniqueItems", {Form::kFlag, kArray}},
                                                                {"properties", {Form::kMap, kObject}},
                                                                {"patternProperties", {Form::kMap, kObject}},
                                                                {"additionalProperties", {Form::kSchema, kObject}},
                                                                {"propertyNames", {Form::kSchema, kObject}},
                                                                {"required", {Form::kNames, kObject}},
                                                                {"minProperties", {Form::kCount, kObject}},
                                                                {"maxProperties", {Form::kCount, kObject}},
                                                                {"$dynamicRef", {Form::kRefused}},
                                                                {"$recursiveRef", {Form::kRefused}},
                                                                {"if", {Form::kRefused}},
                                                                {"then", {Form::kRefused}},
                                                                {"else", {Form::kRefused}},
                                                                {"contains", {Form::kRefused}},
                                                                {"minContains", {Form::kRefused}},
                                                                {"maxContains", {Form::kRefused}},
                                                                {"contentSchema", {Form::kRefused}},
                                                                {"dependencies", {Form::kRefused}},
                                                                {"dependentRequired", {Form::kRefused}},
                                                                {"dependentSchemas", {Form::kRefused}},
                                                                {"unevaluatedItems", {Form::kRefused}},
                                                                {"unevaluatedProperties", {Form::kRefused}}};
  const auto found = kKeywords.find(name);
  return found != kKeywords.end() ? &found->second : nullptr;
}

// 0 if it names none.
Types type_named(const json::value& name) {
  static const std::map<std::string_view, Types> kTypes = {
      {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kInteger | kFraction},
      {"string", kString}, {"array", kArray},     {"object", kObject}};
  const auto found = name.is_string() ? kTypes.find(name.get_string()) : kTypes.end();
  return found != kTypes.end() ? found->second : 0;
}

bool is_schema(const json::value& value) { return value.is_object() || value.is_bool(); }
bool is_number(const json::value& value) { return value.is_number() && std::isfinite(value.to_number<double>()); }

template <typename Test>
bool is_list_of(const json::value& value, Test test) {
  return value.is_array() && std::all_of(value.get_array().begin(), value.get_array().end(), test);
}

const char* fault_of(Form form, const json::value& value) {
  const auto unless = [](bool holds, const char* fault) { return holds ? "" : fault; };
  switch (form) {
    case Form::kAnything:
      return "";
    case Form::kRefused:
      return "is not supported";
    case Form::kFlag:
      return unless(value.is_bool(), "must be true or false");
    case Form::kText:
      return unless(value.is_string(), "must be a string");
    case Form::kCount:
      return unless(type_of(value) == kInteger && value.to_number<double>() >= 0, "must be a whole number, 0 or more");
    case Form::kNumber:
    case Form::kBound:
      return unless(is_number(value) || (form == Form::kBound && value.is_bool()), "must be a number");
    case Form::kType:
      return unless(type_named(value) != 0 || (is_list_of(value, type_named) && value.get_array().size() <= kMostTypes),
                    "must be null, boolean, integer, number, string, array or object, or a list of those");
    case Form::kList:
      return unless(value.is_array(), "must be an array");
    case Form::kNames:
      return unless(is_list_of(value, [](const json::value& name) { return name.is_string(); }),
                    "must be an array of strings");
    case Form::kSchemas:
      return unless(is_list_of(value, is_schema), "must be an array of schemas");
    case Form::kSchema:
    case Form::kItems:
      return unless(is_schema(value) || (form == Form::kItems && value.is_array()), "must be a schema");
    case Form::kMap:
      return unless(value.is_object(), "must be an object");
    case Form::kNot:
      break;
  }
  return unless(value.is_object() && value.get_object().empty(), "is not supported, except as \"not\": {}");
}

}  // namespace

std::string keyword_fault(std::string_view keyword, const json::value& value) {
  const Keyword* known = keyword_named(keyword);
  return known == nullptr || value.is_null() ? "" : fault_of(known->form, value);
}

const json::value* find(const json::object& schema, std::string_view keyword) {
  const json::value* value = schema.if_contains(keyword);
  return value != nullptr && value->is_null() && keyword != "const" ? nullptr : value;
}

bool constrains(const json::object& schema) {
  return find(schema, "type") != nullptr || find(schema, "enum") != nullptr || find(schema, "const") != nullptr ||
         implied_types(schema) != 0;
}

Types type_of(const json::value& value) {
  if (value.is_double()) return value.get_double() == std::floor(value.get_double()) ? kInteger : kFraction;
  if (value.is_number()) return kInteger;
  if (value.is_structured()) return value.is_array() ? kArray : kObject;
  return value.is_string() ? kString : value.is_bool() ? kBoolean : kNull;
}

// `nullable` is OpenAPI's.
Types stated_types(const json::object& schema) {
  const json::value* type = find(schema, "type");
  if (type == nullptr) return kAnyType;
  const json::value* nullable = find(schema, "nullable");
  Types types = type_named(*type) | (nullable != nullptr && nullable->is_bool() && nullable->get_bool() ? kNull : 0);
  if (type->is_array()) {
    for (const json::value& name : type->get_array()) types |= type_named(name);
  }
  return types;
}

Types implied_types(const json::object& schema) {
  Types types = 0;
  for (const auto& entry : schema) {
    const Keyword* known = keyword_named(entry.key());
    if (known != nullptr && known->about != kAnyType && !entry.value().is_null()) types |= known->about;
  }
  return types;
}

}  // namespace tf::core::grammar
