#include "host/generation/tools/signatures.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cmath>
#include <unordered_set>
#include <vector>

#include "core/util/ascii.h"
#include "core/util/error.h"

namespace tf::host {
namespace {

namespace json = boost::json;

using Roots = std::vector<const json::value*>;

// For all of a request's tools. A step is a schema or a listed value that one argument leads to, or 64 bytes of one.
constexpr size_t kMostSteps = 1'000'000;

std::string_view type_of(const json::value& value) {
  if (value.is_double()) return std::trunc(value.get_double()) == value.get_double() ? "integer" : "number";
  if (value.is_number()) return "integer";
  if (value.is_string()) return "string";
  if (value.is_bool()) return "boolean";
  if (value.is_null()) return "null";
  return value.is_array() ? "array" : "object";
}

class SchemaReader {
 public:
  SchemaReader(const json::value& root, size_t& steps) : root_(root), steps_(steps) {}

  Signature signature() {
    std::map<std::string_view, Roots> named;
    Roots others;
    for (const json::object* schema : with_branches({&root_})) {
      others.push_back(schema->if_contains("additionalProperties"));
      const json::value* properties = schema->if_contains("properties");
      if (properties == nullptr || !properties->is_object()) continue;
      for (const auto& property : properties->get_object()) named[property.key()].push_back(&property.value());
    }
    Signature read;
    for (const auto& [key, schemas] : named) read.declared.emplace(key, allowed_by(schemas));
    read.others = allowed_by(others);
    for (const json::object* schema : with_branches({&root_}, {"allOf"})) {
      for_one_or_each(schema->if_contains("required"), [&](const json::value& key) { add_string(key, read.required); });
    }
    return read;
  }

 private:
  void spend(const json::value& value) {
    steps_ += 1 + (value.is_string() ? value.get_string().size() / 64 : 0);
    if (steps_ > kMostSteps) {
      throw core::InputError(
          "the tools' schemas are too intricate: their arguments lead to over a million "
          "branches and listed values",
          "unsupported_schema");
    }
  }

  template <typename Visit>
  void for_one_or_each(const json::value* values, const Visit& visit) {
    if (values == nullptr) return;
    const json::array* array = values->if_array();
    for (size_t i = 0; i < (array != nullptr ? array->size() : 1); ++i) {
      const json::value& value = array != nullptr ? (*array)[i] : *values;
      spend(value);
      visit(value);
    }
  }

  static void add_string(const json::value& value, Signature::Names& names) {
    if (value.is_string()) names.emplace(std::string_view(value.get_string()));
  }

  // `schemas`, and all that their references and these keywords lead to.
  std::vector<const json::object*> with_branches(const Roots& schemas, std::initializer_list<const char*> keywords = {
                                                                           "anyOf", "oneOf", "allOf"}) {
    std::vector<const json::object*> found;
    std::unordered_set<const json::value*> seen;
    const auto add = [&](const json::value* schema) {
      if (schema != nullptr && schema->is_object() && seen.insert(schema).second) found.push_back(schema->if_object());
    };
    std::ranges::for_each(schemas, add);
    for (size_t next = 0; next < found.size();) {
      const json::object& schema = *found[next++];
      for_one_or_each(schema.if_contains("$ref"), [&](const json::value& ref) {
        boost::system::error_code missing;
        if (!ref.is_string() || !ref.get_string().starts_with('#')) return;
        add(root_.find_pointer(ref.get_string().subview(1), missing));
      });
      for (const char* keyword : keywords) {
        for_one_or_each(schema.if_contains(keyword), [&](const json::value& branch) { add(&branch); });
      }
    }
    return found;
  }

  Signature::Allowed allowed_by(const Roots& schemas) {
    Signature::Allowed allowed;
    const auto add_value = [&](const json::value& value) {
      allowed.types.emplace(type_of(value));
      add_string(value, allowed.strings);
    };
    bool is_nullable = false;
    for (const json::object* schema : with_branches(schemas)) {
      for_one_or_each(schema->if_contains("type"), [&](const json::value& type) { add_string(type, allowed.types); });
      for_one_or_each(schema->if_contains("enum"), add_value);
      if (const json::value* constant = schema->if_contains("const")) {
        spend(*constant);
        add_value(*constant);
      }
      const json::value* nullable = schema->if_contains("nullable");
      is_nullable |= nullable != nullptr && nullable->is_bool() && nullable->get_bool();
    }
    if (is_nullable && !allowed.types.empty()) allowed.types.insert("null");
    if (allowed.types.contains("number")) allowed.types.insert("integer");
    return allowed;
  }

  const json::value& root_;
  size_t& steps_;
};

}  // namespace

std::string Signature::typed(std::string_view key, std::string_view text) const {
  const auto named = declared.find(key);
  const auto& [types, strings] = named != declared.end() ? named->second : others;
  std::string literal(as_json_literal(core::trim_ascii(text)));
  std::optional<json::value> value = strings.contains(text) ? std::nullopt : parse_models_json(literal);
  // Where a string would do, the model may mean this very text.
  if (!value && !types.empty() && !types.contains("string")) {
    literal = literal_as_json(text).value_or("");
    value = parse_models_json(literal);
  }
  if (!value || value->is_string() || !(types.empty() || types.contains(type_of(*value)))) {
    return json::serialize(json::string_view(text));
  }
  const bool wants_integer = types.contains("integer") && !types.contains("number");
  if (wants_integer && literal.ends_with(".0")) literal.resize(literal.size() - 2);
  return literal;  // the model's own digits, which a round trip through a double could change
}

bool Signature::fits(const Members& arguments) const {
  const auto is_known = [this](const Member& one) { return declared.empty() || declared.contains(one.key); };
  const auto is_required = [this](const Member& one) { return required.contains(one.key); };
  return std::ranges::all_of(arguments, is_known) &&
         std::ranges::count_if(arguments, is_required) == std::ssize(required);
}

bool Signature::is_filled_by(const Members& arguments) const {
  const auto is_declared = [this](const Member& one) { return declared.contains(one.key); };
  return std::ranges::count_if(arguments, is_declared) == std::ssize(declared);
}

Signatures::Signatures(const json::array& tools) {
  size_t steps = 0;
  for (const json::value& tool : tools) {
    const json::object& function = tool.at("function").as_object();
    const json::value* parameters = function.if_contains("parameters");
    signatures_.emplace(std::string_view(function.at("name").as_string()),
                        parameters != nullptr ? SchemaReader(*parameters, steps).signature() : Signature());
  }
}

const Signature* Signatures::find(std::string_view tool) const {
  const auto found = signatures_.find(tool);
  return found == signatures_.end() ? nullptr : &found->second;
}

}  // namespace tf::host
