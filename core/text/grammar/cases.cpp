#include "core/text/grammar/cases.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/util/percent.h"

namespace tf::core::grammar {
namespace {

// Of references and unions that follow each other with no array or object between.
constexpr int kLongestChain = 64;

bool is_same(const json::value& a, const json::value& b) {
  if (a.is_number() && b.is_number() && a.is_double() != b.is_double())
    return a.to_number<double>() == b.to_number<double>();
  return a == b;
}

bool has(const Schemas& values, const json::value& value) {
  return std::ranges::any_of(values, [&](const json::value* each) { return is_same(*each, value); });
}

Schemas items_of(const json::value& array) {
  Schemas items;
  for (const json::value& item : array.get_array()) items.push_back(&item);
  return items;
}

Schemas required_names(const Case& parts) {
  Schemas names;
  for (const json::value* required : find_all(parts, "required")) {
    for (const json::value& name : required->get_array()) names.push_back(&name);
  }
  return names;
}

Schemas property_schemas(const Case& parts, std::string_view name) {
  Schemas schemas;
  for (const json::value* properties : find_all(parts, "properties")) {
    if (const json::value* schema = properties->get_object().if_contains(name)) schemas.push_back(schema);
  }
  return schemas;
}

json::value requiring(std::string_view name) {
  json::object schema;
  schema["required"].emplace_array().emplace_back(name);
  return schema;
}

uint32_t as_count(const json::value& count) {
  return static_cast<uint32_t>(std::min<double>(count.to_number<double>(), kUnlimited));
}

// The JSON pointer from `from` to `wanted`, last step first.
bool find_path(const json::value& from, const json::value& wanted, std::vector<std::string>& steps) {
  const size_t size = from.is_object() ? from.get_object().size() : from.is_array() ? from.get_array().size() : 0;
  for (size_t i = 0; i < size && &from != &wanted; ++i) {
    const auto* entry = from.is_object() ? from.get_object().begin() + i : nullptr;
    if (!find_path(entry != nullptr ? entry->value() : from.get_array()[i], wanted, steps)) continue;
    steps.push_back(entry != nullptr ? std::string(entry->key()) : std::to_string(i));
    return true;
  }
  return &from == &wanted;
}

}  // namespace

Schemas find_all(const Case& parts, std::string_view keyword) {
  Schemas values;
  for (const json::object* part : parts) {
    if (const json::value* value = find(*part, keyword)) values.push_back(value);
  }
  return values;
}

uint32_t least_count(const Case& parts, std::string_view keyword) {
  uint32_t least = 0;
  for (const json::value* count : find_all(parts, keyword)) least = std::max(least, as_count(*count));
  return std::min(least, kUnlimited - 1);
}

uint32_t most_count(const Case& parts, std::string_view keyword) {
  uint32_t most = kUnlimited;
  for (const json::value* count : find_all(parts, keyword)) most = std::min(most, as_count(*count));
  return most;
}

Types written_types(const Case& parts) {
  Types stated = kAnyType;
  Types implied = 0;
  for (const json::object* part : parts) {
    stated &= stated_types(*part);
    implied |= implied_types(*part);
  }
  const bool is_listed = !find_all(parts, "enum").empty() || !find_all(parts, "const").empty();
  return stated == kAnyType && implied != 0 && !is_listed ? implied : stated;
}

size_t size_of(const json::value& value) {
  size_t size = 2 + (value.is_string() ? value.get_string().size() / 16 : 0);
  if (const json::array* items = value.if_array()) {
    for (const json::value& item : *items) size += size_of(item);
  } else if (const json::object* members = value.if_object()) {
    for (const auto& entry : *members) size += entry.key().size() / 16 + size_of(entry.value());
  }
  return size;
}

size_t weight_of(const Case& parts) {
  size_t weight = 1;
  for (const json::object* part : parts) weight += 1 + part->size() / 2;
  return weight;
}

std::optional<Schemas> Cases::listed_values(const Case& parts) {
  std::optional<Schemas> values;
  const auto narrow = [&](Schemas listed) {
    size_t size = 0;
    for (const json::value* value : listed) size += size_of(*value);
    budget_.spend(size * (4 + (values ? values->size() : 0)) / 32);
    if (values) std::erase_if(listed, [&](const json::value* value) { return !has(*values, *value); });
    values = std::move(listed);
  };
  for (const json::value* value : find_all(parts, "const")) narrow({value});
  for (const json::value* list : find_all(parts, "enum")) narrow(items_of(*list));
  return values;
}

const json::value& Cases::keep(json::value schema) {
  budget_.spend(4 + size_of(schema));
  return kept_.emplace_back(std::move(schema));
}

void Cases::refuse(const json::value& keyword, std::string_view fault) const {
  std::vector<std::string> steps;
  if (!find_path(root_, keyword, steps) || steps.empty()) throw InputError(fmt::format("it {}", fault));
  std::string place = "#";
  for (size_t i = steps.size(); --i > 0;) place += "/" + steps[i];
  throw InputError(fmt::format("\"{}\" at {} {}", steps[0], place, fault));
}

// oneOf is anyOf, once no value written for one branch can fit another.
std::vector<Case> Cases::of(const Schemas& schemas) {
  std::vector<Case> cases;
  for (Way& way : ways_of_all(schemas, 0)) {
    for (size_t i = 0; i < way.one_ofs.size(); i += 2) {
      for (const json::value& branch : way.one_ofs[i]->get_array()) {
        if (&branch == way.one_ofs[i + 1]) continue;
        for (const Way& other : ways_of(branch, 0)) {
          if (set_apart(way.parts, other.parts)) continue;
          refuse(*way.one_ofs[i],
                 "is supported only if its branches differ by type, by value or by a property; anyOf needs no such "
                 "difference");
        }
      }
    }
    cases.push_back(std::move(way.parts));
  }
  return cases;
}

std::vector<Cases::Way> Cases::ways_of_all(const Schemas& schemas, int depth) {
  std::vector<Way> ways(1);
  for (const json::value* schema : schemas) ways = product(ways, ways_of(*schema, depth));
  return ways;
}

const std::vector<Cases::Way>& Cases::ways_of(const json::value& schema, int depth) {
  if (const auto known = ways_.find(&schema); known != ways_.end()) return known->second;
  if (schema.is_bool()) return ways_[&schema] = std::vector<Way>(schema.get_bool() ? 1 : 0);
  if (!schema.is_object()) refuse(schema, "must be a schema: an object, true or false");
  if (depth > kLongestChain)
    throw InputError("\"$ref\" leads in a circle, or through too many other references and unions");
  std::vector<Way> ways = ways_of_object(schema.get_object(), depth + 1);
  return ways_[&schema] = std::move(ways);
}

std::vector<Cases::Way> Cases::ways_of_object(const json::object& schema, int depth) {
  budget_.spend(1 + schema.size());
  for (const auto& entry : schema) {
    const std::string fault = keyword_fault(entry.key(), entry.value());
    if (!fault.empty()) refuse(entry.value(), fault);
  }
  if (find(schema, "not") != nullptr) return {};
  std::vector<Way> ways(1);
  if (const json::value* reference = find(schema, "$ref")) ways = product(ways, ways_of(resolve(*reference), depth));
  if (const json::value* all = find(schema, "allOf")) ways = product(ways, ways_of_all(items_of(*all), depth));
  if (constrains(schema)) ways = product(ways, {Way{{&schema}, {}}});
  for (const std::string_view keyword : {"anyOf", "oneOf"}) {
    const json::value* branches = find(schema, keyword);
    if (branches == nullptr) continue;
    std::vector<Way> any;
    for (const json::value& branch : branches->get_array()) {
      const Way taken{{}, keyword == "oneOf" ? Schemas{branches, &branch} : Schemas{}};
      for (Way& way : product({taken}, ways_of(branch, depth))) any.push_back(std::move(way));
    }
    ways = product(ways, any);
  }
  // Pydantic cannot read a tagged union without its tag, even one that has a default.
  const json::value* discriminator = find(schema, "discriminator");
  const json::value* tag = discriminator != nullptr && discriminator->is_object()
                               ? find(discriminator->get_object(), "propertyName")
                               : nullptr;
  if (tag != nullptr && tag->is_string())
    ways = product(ways, {Way{{&keep(requiring(tag->get_string())).get_object()}, {}}});
  return ways;
}

std::vector<Cases::Way> Cases::product(const std::vector<Way>& left, const std::vector<Way>& right) {
  std::vector<Way> ways;
  for (const Way& first : left) {
    for (const Way& second : right) {
      budget_.spend(2 + first.parts.size() * (1 + second.parts.size()) / 4 + second.parts.size() +
                    first.one_ofs.size() + second.one_ofs.size());
      Way& both = ways.emplace_back(first);
      for (const json::object* part : second.parts) {
        if (std::ranges::count(first.parts, part) == 0) both.parts.push_back(part);
      }
      both.one_ofs.insert(both.one_ofs.end(), second.one_ofs.begin(), second.one_ofs.end());
    }
  }
  return ways;
}

const json::value& Cases::resolve(const json::value& reference) const {
  const std::string_view address = reference.get_string();
  if (address != "#" && !address.starts_with("#/"))
    refuse(reference, "must point into the schema itself, as \"#/$defs/Name\" does");
  boost::system::error_code error;
  const json::value* target = root_.find_pointer(unescape(address.substr(1)), error);
  if (target == nullptr) refuse(reference, fmt::format("points to {}, which does not exist", address));
  return *target;
}

Types Cases::common_types(const Case& own, const Case& other) {
  budget_.spend(weight_of(own) + weight_of(other));
  Types types = written_types(own);
  for (const json::object* part : other) types &= stated_types(*part);
  if (types == 0) return types;
  Case both = own;
  both.insert(both.end(), other.begin(), other.end());
  const std::optional<Schemas> values = listed_values(both);
  if (!values) return types;
  Types listed = 0;
  for (const json::value* value : *values) listed |= type_of(*value);
  return types & listed;
}

bool Cases::exclude_each_other(const Schemas& own, const Schemas& other) {
  if (own.empty() || other.empty()) return false;
  const std::vector<Way> others = ways_of_all(other, 0);
  return std::ranges::all_of(ways_of_all(own, 0), [&](const Way& mine) {
    budget_.spend(weight_of(mine.parts));
    // What is worth writing may change as other keywords join these, so only what they state counts.
    const bool is_typed = !find_all(mine.parts, "type").empty() || listed_values(mine.parts);
    return is_typed &&
           std::ranges::all_of(others, [&](const Way& theirs) { return common_types(mine.parts, theirs.parts) == 0; });
  });
}

bool Cases::set_apart(Case& own, const Case& other) {
  if (find_all(own, "type").empty() && written_types(own) == kObject) {
    own.push_back(&keep(json::object{{"type", "object"}}).get_object());
  }
  const Types common = common_types(own, other);
  if (common != kObject) return common == 0;
  const Schemas required = required_names(own);
  budget_.spend(required.size() / 16);
  const auto differs_in = [&](std::string_view name) {
    budget_.spend((1 + name.size() / 64) * (own.size() + other.size()));
    return exclude_each_other(property_schemas(own, name), property_schemas(other, name));
  };
  if (std::ranges::any_of(required, [&](const json::value* name) { return differs_in(name->get_string()); }))
    return true;
  for (const json::value* properties : find_all(other, "properties")) {
    for (const auto& property : properties->get_object()) {
      if (!differs_in(property.key())) continue;
      own.push_back(&keep(requiring(property.key())).get_object());
      return true;
    }
  }
  const Schemas required_by_other = required_names(other);
  budget_.spend(required_by_other.size() / 16);
  for (const json::value* name : required_by_other) {
    budget_.spend(size_of(*name) * (1 + required.size() / 16));
    if (has(required, *name)) continue;
    json::object without;
    without["properties"].emplace_object()[name->get_string()] = false;
    own.push_back(&keep(std::move(without)).get_object());
    return true;
  }
  return false;
}

}  // namespace tf::core::grammar
