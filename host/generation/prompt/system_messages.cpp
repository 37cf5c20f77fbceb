#include "host/generation/prompt/system_messages.h"

#include <algorithm>
#include <boost/json/value.hpp>
#include <utility>

#include "core/util/error.h"

namespace tf::host {
namespace {

namespace json = boost::json;

bool is_system(const json::value& message) { return message.at("role").as_string() == "system"; }
bool is_user(const json::value& message) { return message.at("role").as_string() == "user"; }

bool keeps_it_in_place(const core::ChatTemplate& chat_template) {
  json::array trial;
  for (const auto& [role, text] : {std::pair{"user", "?"}, {"assistant", "(1)"}, {"system", "(2)"}, {"user", "?"}}) {
    trial.emplace_back(json::object{{"role", role}, {"content", text}});
  }
  try {
    const std::string text = chat_template.render(trial, {}, {}, true).text;
    return text.find("(2)", text.find("(1)")) != std::string::npos;
  } catch (const core::InputError&) {
    return false;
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
    to.get_string().append("\n\n").append(more.get_string());
    return;
  }
  json::array& parts = as_parts(to);
  parts.emplace_back(json::object{{"type", "text"}, {"text", "\n\n"}});
  for (json::value& part : as_parts(more)) parts.push_back(std::move(part));
}

}  // namespace

void fit_later_system_messages(const core::ChatTemplate& chat_template, json::array& messages) {
  if (messages.empty() || std::none_of(messages.begin() + 1, messages.end(), is_system)) return;
  if (keeps_it_in_place(chat_template)) return;
  json::array fitted;
  bool follows_one = false;
  for (json::value& message : messages) {
    const bool is_one = !fitted.empty() && is_system(message);
    if (is_one) message.at("role") = "user";
    if ((is_one || follows_one) && is_user(message) && is_user(fitted.back())) {
      append_content(fitted.back().at("content"), std::move(message.at("content")));
    } else {
      fitted.push_back(std::move(message));
    }
    follows_one = is_one;
  }
  messages = std::move(fitted);
}

}  // namespace tf::host
