#include "core/text/grammar/schema.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/text/grammar/heights.h"
#include "core/text/grammar/open_unions.h"
#include "core/text/grammar/scalars.h"

namespace tf::core::grammar {
namespace {

// Members are dear, which bounds the time that a mask takes to find a key among them.
constexpr size_t kMemberSteps = 40;
constexpr Fixed kLargestSafeInteger = ((Fixed{1} << 53) - 1) * kOne;

bool is_false(const json::value* schema) { return schema->is_bool() && !schema->get_bool(); }

// Whether any value of the shape that an array has had already leaves a way on.
bool can_be_unique(const Shape& shape) {
  if (const auto* text = std::get_if<Text>(&shape)) return !text->automaton && text->most == kUnlimited;
  const auto* range = std::get_if<NumberRange>(&shape);
  if (range == nullptr) return std::holds_alternative<Literal>(shape);
  return range->is_integer && range->step == kOne && range->most >= kLargestSafeInteger &&
         (range->least >= 0 || range->least <= -kLargestSafeInteger);
}

// A schema that only this array or object fits.
json::value schema_of_value(const json::value& value) {
  json::object schema;
  if (const json::array* items = value.if_array()) {
    schema["minItems"] = items->size();
    schema["items"] = false;
    json::array& prefix = schema["prefixItems"].emplace_array();
    for (const json::value& item : *items) prefix.push_back(json::object{{"const", item}});
    return schema;
  }
  json::object properties;
  json::array required;
  for (const auto& entry : value.get_object()) {
    properties[entry.key()] = json::object{{"const", entry.value()}};
    required.emplace_back(entry.key());
  }
  schema["properties"] = std::move(properties);
  schema["required"] = std::move(required);
  schema["additionalProperties"] = false;
  return schema;
}

// Choices are filled in one after another, so a schema that refers to itself needs no recursion.
class Compiler {
 public:
  Compiler(const json::value& root, Budget& budget)
      : budget_(budget), cases_(root, budget_), scalars_(grammar_, cases_, budget_) {
    const ChoiceId document = choice_of({&root});
    grammar_.root = scalars_.add(Array{{document}, 1, 1});
    for (ChoiceId id = 0; id < grammar_.choices.size(); ++id) fill(id);
    for (const auto& [shape, keyword] : unique_arrays_) check_unique(std::get<Array>(grammar_.shapes[shape]), *keyword);
    check_open_unions(grammar_, budget_);
    measure_heights(grammar_);
    if (grammar_.choices[document].height > kMaxDepth) {
      throw InputError(
          fmt::format("no value satisfies it, with numbers under 10^19 and nesting up to {} deep", kMaxDepth));
    }
  }

  Grammar take() { return std::move(grammar_); }

 private:
  ChoiceId choice_of(const Schemas& schemas) {
    budget_.spend(2 + schemas.size());
    const auto [entry, is_new] = choice_ids_.try_emplace(schemas, grammar_.choices.size());
    if (is_new) {
      grammar_.choices.emplace_back();
      wanted_.push_back(&entry->first);
    }
    return entry->second;
  }

  void fill(ChoiceId id) {
    std::set<ShapeId> shapes;
    for (const Case& parts : cases_.of(*wanted_[id])) {
      const auto [entry, is_new] = shapes_.try_emplace(parts);
      if (is_new) entry->second = shapes_of(parts);
      budget_.spend(entry->second.size());
      shapes.insert(entry->second.begin(), entry->second.end());
    }
    size_t width = 0;
    for (const ShapeId shape : shapes) width += width_of(grammar_.shapes[shape]);
    if (width > kMaxWidth)
      cases_.refuse(*wanted_[id]->front(), "has too many alternatives in its enum, anyOf or oneOf");
    grammar_.choices[id].shapes.assign(shapes.begin(), shapes.end());
  }

  std::vector<ShapeId> shapes_of(const Case& parts) {
    budget_.spend(weight_of(parts));
    const Types types = written_types(parts);
    std::vector<ShapeId> shapes;
    if (const std::optional<Schemas> values = cases_.listed_values(parts)) {
      for (const json::value* value : *values) {
        if ((type_of(*value) & types) == 0) continue;
        if (value->is_structured()) {
          Case with_value = parts;
          with_value.insert(with_value.begin(), &cases_.keep(schema_of_value(*value)).get_object());
          shapes.push_back(value->is_array() ? array(with_value) : object(with_value));
        } else if (scalars_.allows(parts, *value)) {
          shapes.push_back(scalars_.literal(*value));
        }
      }
      return shapes;
    }
    const auto add = [&](std::optional<ShapeId> shape) {
      if (shape) shapes.push_back(*shape);
    };
    if ((types & kNull) != 0) add(scalars_.literal("null", false));
    if ((types & kBoolean) != 0) add(scalars_.literal("true", false));
    if ((types & kBoolean) != 0) add(scalars_.literal("false", false));
    if ((types & kInteger) != 0) add(scalars_.number(parts, (types & kFraction) == 0));
    if ((types & kString) != 0) add(scalars_.text(parts));
    if ((types & kArray) != 0) add(array(parts));
    if ((types & kObject) != 0) add(object(parts));
    return shapes;
  }

  // Before draft 2020-12, a tuple's `items` were an array, and `additionalItems` were for the rest.
  ShapeId array(const Case& parts) {
    Array array{{}, least_count(parts, "minItems"), most_count(parts, "maxItems")};
    for (bool has_more = true; has_more;) {
      has_more = false;
      Schemas schemas;
      for (const json::object* part : parts) {
        const json::value* prefix = find(*part, "prefixItems");
        const json::value* rest = find(*part, "items");
        if (rest != nullptr && rest->is_array()) prefix = std::exchange(rest, find(*part, "additionalItems"));
        const json::value* own = prefix != nullptr ? prefix->get_array().if_contains(array.items.size()) : nullptr;
        has_more = has_more || own != nullptr;
        if (own != nullptr || rest != nullptr) schemas.push_back(own != nullptr ? own : rest);
      }
      budget_.spend(parts.size());
      array.items.push_back(choice_of(schemas));
    }
    for (const json::value* unique : find_all(parts, "uniqueItems")) {
      if (!unique->get_bool() || array.most <= 1) continue;
      array.is_unique = true;
      unique_arrays_[grammar_.shapes.size()] = unique;
    }
    return scalars_.add(std::move(array));
  }

  void check_unique(Array& array, const json::value& keyword) {
    const std::vector<ShapeId>& shapes = grammar_.choices[array.items[0]].shapes;
    budget_.spend(shapes.size() / 4);
    if (array.items.size() > 1 ||
        !std::ranges::all_of(shapes, [&](ShapeId id) { return can_be_unique(grammar_.shapes[id]); })) {
      cases_.refuse(
          keyword,
          "is supported only for items that are listed values, or strings or integers with no upper limit or pattern");
    }
    if (std::ranges::all_of(shapes, [&](ShapeId id) { return std::holds_alternative<Literal>(grammar_.shapes[id]); })) {
      array.most = std::min<size_t>(array.most, shapes.size());
    }
  }

  // What the parts ask of the value of a member: one with that name, if any, for whose key `matches` holds.
  template <typename Matches>
  Schemas member_schemas(const Case& parts, const json::string* name, Matches matches) {
    budget_.spend(kMemberSteps + parts.size());
    Schemas schemas;
    for (const json::object* part : parts) {
      const size_t before = schemas.size();
      const json::value* properties = find(*part, "properties");
      if (properties != nullptr && name != nullptr && properties->get_object().contains(*name)) {
        schemas.push_back(&properties->get_object().at(*name));
      }
      if (const json::value* patterns = find(*part, "patternProperties")) {
        budget_.spend(patterns->get_object().size());
        for (const auto& entry : patterns->get_object()) {
          if (matches(entry.key(), *patterns)) schemas.push_back(&entry.value());
        }
      }
      const json::value* additional = find(*part, "additionalProperties");
      if (schemas.size() == before && additional != nullptr) schemas.push_back(additional);
    }
    return schemas;
  }

  // The names of an object's members in their order, each with whether it is required.
  json::object member_names(const Case& parts, const std::vector<Case>& key_cases) {
    json::object names;
    const auto add = [&](std::string_view name) -> json::value& {
      budget_.spend((1 + name.size() / 8) * parts.size());
      return names.emplace(name, false).first->value();
    };
    for (const json::value* properties : find_all(parts, "properties")) {
      for (const auto& entry : properties->get_object()) add(entry.key());
    }
    for (const Case& key : key_cases) {
      for (const json::value* name : cases_.listed_values(key).value_or(Schemas())) {
        if (name->is_string()) add(name->get_string());
      }
    }
    for (const json::value* required : find_all(parts, "required")) {
      for (const json::value& name : required->get_array()) add(name.get_string()) = true;
    }
    if (names.size() > kMaxWidth / 2) throw InputError(fmt::format("an object has over {} properties", kMaxWidth / 2));
    return names;
  }

  bool allows_name(const Case& key, const json::value& name) {
    budget_.spend(size_of(name) + weight_of(key));
    const std::optional<Schemas> listed = cases_.listed_values(key);
    return (written_types(key) & kString) != 0 && scalars_.allows(key, name) &&
           (!listed || std::ranges::any_of(*listed, [&](const json::value* value) { return *value == name; }));
  }

  ShapeId object(const Case& parts) {
    const std::vector<Case> key_cases = cases_.of(find_all(parts, "propertyNames"));
    const json::object names = member_names(parts, key_cases);
    Object object{{}, static_cast<uint32_t>(names.size()), 0, most_count(parts, "maxProperties")};
    TextRule unnamed;
    for (const auto& entry : names) {
      const json::value name = json::string(entry.key());
      Schemas schemas =
          member_schemas(parts, &name.get_string(), [&](std::string_view pattern, const json::value& source) {
            return scalars_.matches(pattern, source, entry.key());
          });
      if (std::ranges::none_of(key_cases, [&](const Case& key) { return allows_name(key, name); }))
        schemas = {&nothing_};
      const ShapeId key = scalars_.literal(name);
      object.members.push_back({key, choice_of(schemas), entry.value().get_bool()});
      unnamed.barred_texts.push_back(*known_names_.emplace(entry.key()).first);
    }
    uint32_t required = 0;
    for (auto member = object.members.rbegin(); member != object.members.rend(); ++member) {
      member->required_from = required += member->is_required ? 1 : 0;
    }
    add_unnamed_members(parts, key_cases, unnamed, object);
    for (const json::value* least : find_all(parts, "minProperties")) {
      if (least->to_number<double>() <= required) continue;
      if (least->to_number<double>() > 1)
        cases_.refuse(*least, "is supported only up to 1, or to the number of required properties");
      object.least = 1;
    }
    return scalars_.add(std::move(object));
  }

  // One for the keys that match each pattern alone, and one for those that match none. An object that lists properties
  // gets that last only if `additionalProperties` asks for it.
  void add_unnamed_members(const Case& parts, const std::vector<Case>& key_cases, const TextRule& unnamed,
                           Object& object) {
    std::set<std::string_view> patterns;
    for (const json::value* source : find_all(parts, "patternProperties")) {
      for (const auto& entry : source->get_object()) {
        scalars_.matches(entry.key(), *source, "");
        patterns.insert(entry.key());
      }
    }
    std::vector<std::optional<std::string_view>> kinds(patterns.begin(), patterns.end());
    if (!find_all(parts, "additionalProperties").empty() ||
        (patterns.empty() && find_all(parts, "properties").empty())) {
      kinds.emplace_back();
    }
    for (const std::optional<std::string_view>& kind : kinds) {
      const Schemas schemas = member_schemas(
          parts, nullptr, [&](std::string_view pattern, const json::value& /*source*/) { return pattern == kind; });
      if (std::ranges::any_of(schemas, is_false)) continue;
      TextRule rule = unnamed;
      for (const std::string_view pattern : patterns)
        (pattern == kind ? rule.patterns : rule.barred_patterns).push_back(pattern);
      for (const Case& key : key_cases) {
        budget_.spend(kMemberSteps + weight_of(key) + rule.barred_texts.size() / 8);
        if ((written_types(key) & kString) == 0 || cases_.listed_values(key)) continue;
        if (const std::optional<ShapeId> shape = scalars_.text(key, rule))
          object.members.push_back({*shape, choice_of(schemas)});
      }
    }
  }

  const json::value nothing_ = json::value(false);
  Budget& budget_;
  Grammar grammar_;
  Cases cases_;
  Scalars scalars_;
  std::map<Schemas, ChoiceId> choice_ids_;
  std::vector<const Schemas*> wanted_;  // by choice
  std::map<Case, std::vector<ShapeId>> shapes_;
  std::map<ShapeId, const json::value*> unique_arrays_;
  std::set<std::string> known_names_;  // for rules to point into
};

}  // namespace

Grammar compile_schema(const json::value& schema) {
  Budget budget;
  return compile_schema(schema, "the JSON schema", budget);
}

Grammar compile_schema(const json::value& schema, std::string_view subject, Budget& budget) {
  try {
    return Compiler(schema, budget).take();
  } catch (const InputError& error) {
    throw InputError(fmt::format("{} is refused: {}", subject, error.what()), "unsupported_schema");
  }
}

}  // namespace tf::core::grammar
