#include "core/text/chat/chat_template.h"

#include <algorithm>
#include <array>
#include <boost/json/value.hpp>

#include "core/text/chat/hidden_marks.h"
#include "core/text/jinja/budget.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/template.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

namespace json = boost::json;
using jinja::Dict;
using jinja::List;
using jinja::Origin;
using jinja::Text;
using jinja::Value;

constexpr std::array<std::string_view, 7> kStandardRoles = {"system", "developer", "user",   "assistant",
                                                            "tool",   "function",  "ipython"};

Value user_value(const json::value& value, int& depth);

Value user_list(const json::array& array, int& depth) {
  std::vector<Value> items;
  items.reserve(array.size());
  for (const json::value& item : array) items.push_back(user_value(item, depth));
  return List(std::move(items));
}

std::vector<Dict::Entry> user_entries(const json::object& object, int& depth) {
  std::vector<Dict::Entry> entries;
  entries.reserve(object.size());
  for (const auto& [key, item] : object) entries.emplace_back(Text(key, Origin::kUser), user_value(item, depth));
  return entries;
}

Value user_value(const json::value& value, int& depth) {
  const jinja::Nesting nesting(depth, jinja::kMaxValueDepth, "lists and maps");
  if (value.is_string()) return Text(value.get_string(), Origin::kUser);
  if (value.is_array()) return user_list(value.get_array(), depth);
  if (value.is_object()) return Dict(user_entries(value.get_object(), depth));
  Value scalar = jinja::None{};
  if (value.is_bool()) scalar = value.get_bool();
  if (value.is_int64()) scalar = value.get_int64();
  if (value.is_uint64()) scalar = value.get_uint64();
  if (value.is_double()) scalar = value.get_double();
  return scalar.with_origin(Origin::kUser);
}

Value message_value(const json::value& message, int& depth) {
  if (!message.is_object()) return user_value(message, depth);
  std::vector<Dict::Entry> entries = user_entries(message.get_object(), depth);
  for (auto& [key, value] : entries) {
    if (key.text().view() != "role" || !value.is<Text>()) continue;
    const auto* role = std::find(kStandardRoles.begin(), kStandardRoles.end(), value.text().view());
    if (role != kStandardRoles.end()) value = Text(*role);
  }
  return Dict(std::move(entries));
}

Dict make_variables(const json::array& messages, const json::array& tools, const json::object& kwargs,
                    bool add_generation_prompt, const ChatTemplate::SpecialTokens& special_tokens) {
  for (const char* name : {"messages", "tools", "add_generation_prompt"}) {
    if (kwargs.contains(name)) throw InputError("'" + std::string(name) + "' cannot be a chat template argument");
  }
  int depth = 0;
  std::vector<Value> conversation;
  conversation.reserve(messages.size());
  for (const json::value& message : messages) conversation.push_back(message_value(message, depth));

  std::vector<Dict::Entry> variables;
  variables.emplace_back("messages", List(std::move(conversation)));
  variables.emplace_back("tools", tools.empty() ? jinja::None{} : user_list(tools, depth));
  variables.emplace_back("documents", jinja::None{});
  variables.emplace_back("add_generation_prompt", add_generation_prompt);
  for (const auto& [name, token] : special_tokens) variables.emplace_back(Text(name), Text(token));
  for (Dict::Entry& argument : user_entries(kwargs, depth)) variables.push_back(std::move(argument));
  return Dict(std::move(variables));
}

std::shared_ptr<const jinja::Template> parse(std::string_view source) {
  try {
    return std::make_shared<jinja::Template>(source);
  } catch (const jinja::Error& error) {
    throw InputError(std::string("the chat template cannot be read: ") + error.what());
  }
}

}  // namespace

ChatTemplate::ChatTemplate(std::string_view source, SpecialTokens special_tokens)
    : source_(std::make_shared<const std::string>(source)),
      default_(parse(source)),
      special_tokens_(std::move(special_tokens)) {}

void ChatTemplate::set_tool_use_source(std::string_view source) { tool_use_ = parse(source); }

MarkedText ChatTemplate::render(const json::array& messages, const json::array& tools, const json::object& kwargs,
                                bool add_generation_prompt) const {
  const jinja::Template& chosen = tool_use_ && !tools.empty() ? *tool_use_ : *default_;
  const HiddenMarks hidden(messages, reasoning_marks_);
  try {
    return hidden.restore(
        chosen.render(make_variables(hidden.messages(), tools, kwargs, add_generation_prompt, special_tokens_)));
  } catch (const jinja::Refusal& refusal) {
    throw InputError(std::string("the chat template refused the conversation: ") + refusal.what());
  } catch (const jinja::Error& error) {
    throw InputError(std::string("the chat template failed: ") + error.what());
  }
}

}  // namespace tf::core
