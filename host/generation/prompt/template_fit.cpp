#include "host/generation/prompt/template_fit.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "core/util/error.h"
#include "host/generation/request/thinking.h"

namespace tf::host {
namespace {

namespace json = boost::json;

std::string_view role_of(const json::value& message) { return message.at("role").as_string(); }
json::array* calls_of(json::value& message) {
  json::value* calls = message.as_object().if_contains("tool_calls");
  return calls != nullptr ? &calls->as_array() : nullptr;
}
json::object say(std::string_view role, std::string_view text) { return {{"role", role}, {"content", text}}; }

// Mistral's templates take no other kind of id.
std::string numbered_id(size_t number) { return fmt::format("{:09}", number); }

// A trial conversation is spelt with a letter for each message: s, u, a and t for the roles, c for an assistant's call
// and C for two at once. A message's text is its place, as in "(2)". x and y are c and t with a usual client's id.
json::array spell(std::string_view letters) {
  json::array messages;
  for (const char letter : letters) {
    const std::string id = letter == 'x' || letter == 'y' ? "call_1" : numbered_id(1);
    json::object message = say(letter == 's' ? "system" : "assistant", fmt::format("({})", messages.size()));
    if (letter == 'u') message["role"] = "user";
    if (letter == 't' || letter == 'y') {
      message["role"] = "tool";
      message["tool_call_id"] = id;
    }
    if (letter == 'c' || letter == 'C' || letter == 'x') {
      const json::object function{{"name", "f"}, {"arguments", json::object()}};
      const json::object call{{"id", id}, {"type", "function"}, {"function", function}};
      message["tool_calls"] = json::array(letter == 'C' ? 2 : 1, call);
    }
    messages.emplace_back(std::move(message));
  }
  return messages;
}

// Nothing if the template refuses it.
std::optional<std::string> try_out(const core::ChatTemplate& chat_template, std::string_view letters,
                                   const json::array& tools, const json::object& kwargs) {
  try {
    return chat_template.render(spell(letters), tools, kwargs, true).text;
  } catch (const core::InputError&) {
    return std::nullopt;
  }
}

json::array& as_parts(json::value& content) {
  if (content.is_string()) {
    json::object part{{"type", "text"}, {"text", content}};
    content.emplace_array().emplace_back(std::move(part));
  }
  return content.as_array();
}

void append_content(json::value& to, json::value more) {
  if (to.is_string() && more.is_string()) {
    const bool has_both = !to.get_string().empty() && !more.get_string().empty();
    to.get_string().append(has_both ? "\n\n" : "").append(more.get_string());
    return;
  }
  json::array& parts = as_parts(to);
  parts.emplace_back(json::object{{"type", "text"}, {"text", "\n\n"}});
  for (json::value& part : as_parts(more)) parts.push_back(std::move(part));
}

class Fitter {
 public:
  // A checkpoint may have another template for conversations with tools. One tool is enough to choose it.
  Fitter(const core::ChatTemplate& chat_template, json::array& messages, const json::array& tools)
      : template_(chat_template), messages_(messages), tools_(tools.begin(), tools.begin() + (tools.empty() ? 0 : 1)) {}

  void fit_system_messages() {
    json::array fitted;
    bool follows_one = false;
    for (json::value& message : messages_) {
      const bool is_one = role_of(message) == "system" && (fitted.empty() ? needs("u", "su") : moves_later_systems());
      if (is_one) message.at("role") = "user";
      if ((is_one || follows_one) && !fitted.empty() && role_of(message) == "user" &&
          role_of(fitted.back()) == "user") {
        append_content(fitted.back().at("content"), std::move(message.at("content")));
      } else {
        fitted.push_back(std::move(message));
      }
      follows_one = is_one;
    }
    messages_ = std::move(fitted);
  }

  void write_calls_as_text() {
    for (json::value& message : messages_) {
      json::array* calls = calls_of(message);
      if ((calls == nullptr && role_of(message) != "tool") || !loses_results()) continue;
      if (calls == nullptr) {
        message.at("role") = "user";
        continue;
      }
      for (json::value& call : *calls) {
        append_content(message.at("content"), json::string(json::serialize(call.at("function"))));
      }
      message.as_object().erase("tool_calls");
    }
  }

  // By their order, so that they stay the same as the history grows.
  void number_calls() {
    std::map<std::string, std::string> ids;
    size_t count = 0;
    const auto id_in = [](const json::value& id) { return id.is_string() ? std::string(id.get_string()) : ""; };
    for (json::value& message : messages_) {
      json::array* calls = calls_of(message);
      if ((calls == nullptr && role_of(message) != "tool") || !needs("uct", "uxy")) continue;
      if (calls == nullptr) {
        json::value& id = message.as_object()["tool_call_id"];
        id = ids.try_emplace(id_in(id), numbered_id(count)).first->second;
        continue;
      }
      for (json::value& call : *calls) {
        json::value& id = call.as_object()["id"];
        id = ids.insert_or_assign(id_in(id), numbered_id(++count)).first->second;
      }
    }
  }

  // Results are already in the order of their calls.
  void split_calls() {
    json::array fitted;
    for (size_t next = 0; next < messages_.size();) {
      fitted.push_back(std::move(messages_[next++]));
      json::array* own = calls_of(fitted.back());
      if (own == nullptr || own->size() < 2 || !needs("uct", "uCtt")) continue;
      json::array calls = *own;
      own->resize(1);
      for (size_t i = 1; i < calls.size(); ++i) {
        if (next < messages_.size() && role_of(messages_[next]) == "tool")
          fitted.push_back(std::move(messages_[next++]));
        json::object call = say("assistant", "");
        call["tool_calls"].emplace_array().push_back(std::move(calls[i]));
        fitted.emplace_back(std::move(call));
      }
    }
    messages_ = std::move(fitted);
  }

  void alternate_roles() {
    json::array fitted;
    for (json::value& message : messages_) {
      const bool is_first = fitted.empty() || (fitted.size() == 1 && role_of(fitted.back()) == "system");
      const std::string before(is_first ? "" : role_of(fitted.back()));
      const std::string role(role_of(message));
      const bool repeats = role == "user" ? before == role && needs("u", "uu")
                                          : role == "assistant" && before == role && needs("u", "uaau");
      if (repeats && calls_of(fitted.back()) == nullptr) {
        append_content(fitted.back().at("content"), std::move(message.at("content")));
        if (json::array* calls = calls_of(message)) fitted.back().as_object()["tool_calls"] = std::move(*calls);
        continue;
      }
      if (is_first && role == "assistant" && needs("u", "au")) fitted.emplace_back(say("user", "..."));
      if (before == "tool" && role == "user" && needs("uct", "uctu")) fitted.emplace_back(say("assistant", "..."));
      fitted.push_back(std::move(message));
    }
    messages_ = std::move(fitted);
  }

 private:
  const std::optional<std::string>& trial(std::string_view letters) {
    const auto [entry, is_new] = trials_.try_emplace(letters);
    if (is_new) entry->second = try_out(template_, letters, tools_, {});
    return entry->second;
  }

  // Whether the template takes the first conversation but not the second.
  bool needs(std::string_view strict, std::string_view loose) { return !trial(loose) && trial(strict); }

  bool loses_results() { return trial("u") && trial("uct").value_or("").find("(2)") == std::string::npos; }

  bool moves_later_systems() {
    const std::optional<std::string>& text = trial("uasu");
    return !text || text->find("(2)", text->find("(1)")) == std::string::npos;
  }

  const core::ChatTemplate& template_;
  json::array& messages_;
  json::array tools_;
  std::map<std::string_view, std::optional<std::string>> trials_;
};

}  // namespace

void fit_messages(const core::ChatTemplate& chat_template, json::array& messages, const json::array& tools) {
  Fitter fitter(chat_template, messages, tools);
  fitter.fit_system_messages();
  fitter.write_calls_as_text();
  fitter.number_calls();
  fitter.split_calls();
  fitter.alternate_roles();
}

void fit_effort(const core::ChatTemplate& chat_template, json::object& kwargs) {
  json::value* effort = kwargs.if_contains("reasoning_effort");
  if (effort == nullptr || !effort->is_string()) return;
  const auto asked = std::ranges::find(kEfforts, std::string_view(effort->get_string())) - kEfforts.begin();
  if (asked == std::ssize(kEfforts) || try_out(chat_template, "u", {}, kwargs)) return;
  for (ptrdiff_t distance = 1; distance < std::ssize(kEfforts); ++distance) {
    for (const ptrdiff_t level : {asked + distance, asked - distance}) {
      if (level < 1 || level >= std::ssize(kEfforts)) continue;  // "none" is no level
      *effort = kEfforts[level];
      if (try_out(chat_template, "u", {}, kwargs)) return;
    }
  }
  *effort = kEfforts[asked];  // something else is refused, and the real rendering will say what
}

}  // namespace tf::host
