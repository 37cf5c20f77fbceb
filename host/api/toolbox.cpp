#include "host/api/toolbox.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "core/util/log.h"
#include "host/api/json_text.h"

namespace tf::host {
namespace {

namespace json = boost::json;

constexpr const char* kCustomInput = "input";
constexpr std::string_view kNamedSchemas[] = {"properties", "patternProperties", "$defs", "definitions"};
constexpr std::string_view kInnerSchemas[] = {"items", "prefixItems", "additionalProperties",
                                              "anyOf", "oneOf",       "allOf"};

// Once for each type, since an agent offers the same tools in every request.
void note_hosted(const std::string& type) {
  constexpr size_t kMostTypes = 64;
  static std::mutex mutex;
  static std::set<std::string> noted;
  const std::string quoted = to_json_text(json::string(type.substr(0, 64)));
  const std::lock_guard lock(mutex);
  if (noted.size() < kMostTypes && noted.insert(quoted).second) {
    core::log_warning("ignoring tools of type {}: only a client's own functions are served", quoted);
  }
}

// Chat wraps a tool's members in an object named for its type; Responses does not.
Field members_of(const Field& tool) {
  const Field wrapped = tool[tool["type"].string_or("function")];
  return wrapped || !tool["name"] ? wrapped : tool;
}

std::string paragraphs(const std::string& first, const std::string& second) {
  return first + (first.empty() || second.empty() ? "" : "\n\n") + second;
}

// Clients in typed languages write null for every keyword that is not set, and a template would print them all.
void drop_null_keywords(json::value& schema) {
  if (schema.is_array()) std::ranges::for_each(schema.get_array(), drop_null_keywords);
  if (!schema.is_object()) return;
  json::object kept;
  for (auto& member : schema.get_object()) {
    const std::string_view key = member.key();
    json::value& value = member.value();
    if (value.is_null() && key != "const" && key != "default") continue;
    if (value.is_object() && std::ranges::count(kNamedSchemas, key) > 0) {
      for (auto& named : value.get_object()) drop_null_keywords(named.value());
    } else if (std::ranges::count(kInnerSchemas, key) > 0) {
      drop_null_keywords(value);
    }
    kept[key] = std::move(value);
  }
  schema = std::move(kept);
}

json::object function_of(const std::string& description, const Field& parameters) {
  json::object function;
  function["name"] = nullptr;  // first, for the templates that print the object
  if (!description.empty()) function["description"] = description;
  if (parameters) drop_null_keywords(function["parameters"] = parameters.object());
  return function;
}

// A custom tool takes one free text. Its grammar is shown to the model.
json::object custom_function_of(const std::string& description, const Field& format) {
  std::string about_input = "The tool's whole input, as raw text.";
  if (const Field grammar = format["grammar"] ? format["grammar"] : format; grammar["definition"]) {
    about_input +=
        " It must follow this " + grammar["syntax"].string() + " grammar:\n" + grammar["definition"].string();
  }
  json::object parameters;
  parameters["type"] = "object";
  parameters["properties"].emplace_object()[kCustomInput] = {{"type", "string"}, {"description", about_input}};
  parameters["required"].emplace_array().emplace_back(kCustomInput);
  const json::value schema = std::move(parameters);
  return function_of(description, Field(schema));
}

}  // namespace

void Toolbox::add_openai(const Field& tool) {
  if (tool["type"].string_or("") != "namespace") return add_member(tool, {}, {});
  std::string preface = tool["description"].string_or("");
  for (const Field& member : tool["tools"].elements()) {
    add_member(member, tool["name"].string(), std::exchange(preface, {}));
  }
}

void Toolbox::add_member(const Field& tool, const std::string& space, const std::string& preface) {
  const std::string type = tool["type"].string_or("function");
  if (type != "function" && type != "custom") return note_hosted(type);
  const Field members = members_of(tool);
  const std::string description = paragraphs(preface, members["description"].string_or(""));
  const bool is_custom = type == "custom";
  add(members["name"], {space, {}, is_custom, {}},
      is_custom ? custom_function_of(description, members["format"]) : function_of(description, members["parameters"]),
      members["strict"]);
}

void Toolbox::add_anthropic(const Field& tool) {
  if (const std::string type = tool["type"].string_or("custom"); type != "custom") return note_hosted(type);
  add(tool["name"], {}, function_of(tool["description"].string_or(""), tool["input_schema"]), tool["strict"]);
}

void Toolbox::update_openai(const Field& update) {
  if (update["replace"]) {
    for (const auto& entry : origins_) withdrawn_.insert(entry.first);
  }
  for (const Field& reference : update["remove"].elements()) set_offered(reference, false);
  is_updating_ = true;
  for (const Field& entry : update[update["replace"] ? "replace" : "add"].elements()) {
    entry["definition"] ? add_openai(entry["definition"]) : set_offered(entry["reference"], true);
  }
  is_updating_ = false;
}

void Toolbox::set_offered(const Field& reference, bool is_offered) {
  const std::string name = reference["name"].string_or("");
  const auto set = [&](const std::string& flat) {
    is_offered ? void(withdrawn_.erase(flat)) : void(withdrawn_.insert(flat));
  };
  if (reference["type"].string_or("") != "namespace") return set(flat_name(reference["namespace"].string_or(""), name));
  const std::string prefix = flat_name(name, {});
  for (auto tool = origins_.lower_bound(prefix); tool != origins_.end() && tool->first.starts_with(prefix); ++tool) {
    if (tool->second.space == name) set(tool->first);
  }
}

json::array Toolbox::take_definitions() {
  json::array definitions;
  for (auto& entry : std::exchange(definitions_, {})) {
    const std::string flat(entry.key());
    if (withdrawn_.contains(flat)) {
      origins_.erase(flat);
      strict_.erase(flat);
    } else {
      definitions.push_back(std::move(entry.value()));
    }
  }
  return definitions;
}

// Of two with one name, the first stands, unless the second comes in an update.
void Toolbox::add(const Field& name, ClientCall origin, json::object function, const Field& strict) {
  origin.name = name.string();
  if (origin.name.empty()) name.refuse("must not be empty");
  const std::string flat = flat_name(origin.space, origin.name);
  if (const auto [known, is_new] = origins_.emplace(flat, origin); !is_new) {
    if (known->second.space != origin.space) name.refuse("makes a second tool named \"" + flat + "\"");
    if (!is_updating_) return;
    known->second = origin;
    strict_.erase(flat);
  }
  withdrawn_.erase(flat);
  function["name"] = flat;
  if (strict.boolean().value_or(false)) strict_.insert(flat);
  definitions_[flat] = json::object{{"type", "function"}, {"function", std::move(function)}};
}

ToolChoice Toolbox::read_openai_choice(const Field& body) const {
  ToolChoice read;
  read.strict = strict_;
  read.only_one = !body["parallel_tool_calls"].boolean().value_or(true);
  const Field choice = body["tool_choice"];
  if (!choice || choice.is_string()) {
    const std::string mode = choice ? choice.one_of({"auto", "none", "required"}) : "auto";
    read.is_none = mode == "none";
    if (mode == "required") read.required = every_name(choice);
    return read;
  }
  if (choice["type"].one_of({"function", "custom", "allowed_tools"}) != "allowed_tools") {
    read.required.push_back(offered(members_of(choice)["name"], choice["namespace"].string_or("")));
    read.only_one = true;
    return read;
  }
  const Field allowed = choice["allowed_tools"] ? choice["allowed_tools"] : choice;
  std::set<std::string> names;
  for (const Field& tool : allowed["tools"].elements()) {
    const std::string type = tool["type"].string();
    if (type != "function" && type != "custom") continue;
    names.insert(offered(members_of(tool)["name"], tool["namespace"].string_or("")));
  }
  if (allowed["mode"].one_of({"auto", "required"}) == "required") {
    if (names.empty()) allowed["tools"].refuse("must name a function");
    read.required.assign(names.begin(), names.end());
    read.only_one |= names.size() < origins_.size();  // only the first call is held to them
  } else if (names.empty()) {
    read.is_none = true;
  } else if (names.size() < origins_.size()) {
    allowed["mode"].refuse(R"(is not supported for only some of the tools, except as "required")", kUnsupportedCode);
  }
  return read;
}

ToolChoice Toolbox::read_anthropic_choice(const Field& choice) const {
  ToolChoice read;
  read.strict = strict_;
  if (!choice) return read;
  const std::string type = choice["type"].one_of({"auto", "any", "tool", "none"});
  read.is_none = type == "none";
  read.only_one = type == "tool" || choice["disable_parallel_tool_use"].boolean().value_or(false);
  if (type == "any") read.required = every_name(choice);
  if (type == "tool") read.required.push_back(offered(choice["name"]));
  return read;
}

std::vector<std::string> Toolbox::every_name(const Field& choice) const {
  if (empty()) choice.refuse("asks for a call, and 'tools' holds no function");
  std::vector<std::string> names;
  names.reserve(origins_.size());
  for (const auto& entry : origins_) names.push_back(entry.first);
  return names;
}

std::string Toolbox::offered(const Field& name, const std::string& space) const {
  std::string flat = flat_name(space, name.string());
  if (!origins_.contains(flat)) name.refuse("is \"" + flat + "\", and 'tools' holds no such function");
  return flat;
}

ClientCall Toolbox::to_client(const ToolCall& call) const {
  const auto origin = origins_.find(call.name);
  ClientCall client = origin != origins_.end() ? origin->second : ClientCall{{}, call.name, false, {}};
  client.payload = call.arguments;
  if (!client.is_custom) return client;
  // A model may give the one argument another name.
  const json::value arguments = parse_arguments(call);
  const json::object& members = arguments.as_object();
  const json::value* input = members.size() == 1 ? &members.begin()->value() : members.if_contains(kCustomInput);
  if (input != nullptr && input->is_string()) client.payload = std::string_view(input->get_string());
  return client;
}

std::string Toolbox::flat_name(const std::string& space, const std::string& name) {
  return space + (space.empty() || space.ends_with("__") ? "" : "__") + name;
}

json::object Toolbox::custom_arguments(const std::string& input) {
  json::object arguments;
  arguments[kCustomInput] = input;
  return arguments;
}

}  // namespace tf::host
