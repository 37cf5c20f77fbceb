// Where checkpoints keep their chat templates and special tokens.
#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>

#include "core/text/chat/chat_template.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

namespace json = boost::json;

struct Source {
  std::string file;
  std::string text;
};

struct Sources {
  std::optional<Source> standard;
  std::optional<Source> tool_use;
};

// Empty if there is no such file.
json::object read_object(const DocumentReader& read, const std::string& file) {
  const std::optional<std::string> text = read(file);
  if (!text) return {};
  boost::system::error_code error;
  json::value document = json::parse(*text, error);
  if (error) throw InputError(file + " is not valid JSON: " + error.message());
  if (!document.is_object()) throw InputError(file + " is not a JSON object");
  return std::move(document.get_object());
}

std::optional<std::string> string_member(const json::value& value, std::string_view key) {
  const json::value* member = value.is_object() ? value.get_object().if_contains(key) : nullptr;
  if (member == nullptr || !member->is_string()) return std::nullopt;
  return std::string(member->get_string());
}

// A token is a string, or an AddedToken object.
void add_token(ChatTemplate::SpecialTokens& tokens, std::string_view name, const json::value& token) {
  const auto text = token.is_string() ? std::string(token.get_string()) : string_member(token, "content");
  if (text) tokens[std::string(name)] = *text;
}

void add_tokens(ChatTemplate::SpecialTokens& tokens, const json::object& document) {
  for (const auto& [key, value] : document) {
    if (key.ends_with("_token")) add_token(tokens, key, value);
    if (key != "extra_special_tokens" || !value.is_object()) continue;
    for (const auto& [name, token] : value.get_object()) add_token(tokens, name, token);
  }
}

// As in transformers, the older special_tokens_map.json wins only over a config that is old as well.
ChatTemplate::SpecialTokens special_tokens(const DocumentReader& read, const json::object& config) {
  const json::object map = read_object(read, "special_tokens_map.json");
  const bool config_wins = config.contains("added_tokens_decoder");
  ChatTemplate::SpecialTokens tokens;
  add_tokens(tokens, config_wins ? map : config);
  add_tokens(tokens, config_wins ? config : map);
  return tokens;
}

std::optional<Source> read_source(const DocumentReader& read, const std::string& file) {
  std::optional<std::string> text = read(file);
  if (!text) return std::nullopt;
  return Source{file, std::move(*text)};
}

// A document's "chat_template" is a string, or a list of named templates.
Sources sources_in(const json::object& document, const std::string& file) {
  const json::value* entry = document.if_contains("chat_template");
  if (entry == nullptr || entry->is_null()) return {};
  if (entry->is_string()) return {Source{file, std::string(entry->get_string())}, std::nullopt};
  if (!entry->is_array()) throw InputError(file + ": chat_template is neither a string nor a list");
  Sources sources;
  for (const json::value& named : entry->get_array()) {
    const std::optional<std::string> name = string_member(named, "name");
    const std::optional<std::string> text = string_member(named, "template");
    if (!name || !text) throw InputError(file + ": each chat_template needs a name and a template");
    if (name == "default") sources.standard = Source{file, *text};
    if (name == "tool_use") sources.tool_use = Source{file, *text};
  }
  return sources;
}

Sources find_sources(const DocumentReader& read, const json::object& config) {
  Sources sources{read_source(read, "chat_template.jinja"),
                  read_source(read, "additional_chat_templates/tool_use.jinja")};
  if (!sources.standard) sources = sources_in(read_object(read, "chat_template.json"), "chat_template.json");
  if (!sources.standard) sources = sources_in(config, "tokenizer_config.json");
  return sources;
}

}  // namespace

std::optional<ChatTemplate> find_chat_template(const DocumentReader& read,
                                               const std::optional<std::string>& override_source) {
  const json::object config = read_object(read, "tokenizer_config.json");
  ChatTemplate::SpecialTokens tokens = special_tokens(read, config);
  if (override_source) return ChatTemplate(*override_source, std::move(tokens));

  const Sources sources = find_sources(read, config);
  if (!sources.standard) return std::nullopt;
  const std::string* file = &sources.standard->file;
  try {
    ChatTemplate found(sources.standard->text, std::move(tokens));
    if (sources.tool_use) {
      file = &sources.tool_use->file;
      found.set_tool_use_source(sources.tool_use->text);
    }
    return found;
  } catch (const InputError& error) {
    throw InputError(*file + ": " + error.what());
  }
}

}  // namespace tf::core
