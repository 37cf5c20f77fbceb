// Renders chat templates for the Python tests: a JSON request on each line in, a JSON reply on each line out.
//   {"template"?, "files", "messages", "tools", "kwargs", "add_generation_prompt", "threads"}
//   {"texts": one for each thread, "user_spans"}, {"error"}, or {} if no template was found
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <future>
#include <iostream>
#include <vector>

#include "core/text/chat/chat_template.h"
#include "core/util/error.h"

namespace {

namespace json = boost::json;
using tf::core::MarkedText;

std::optional<std::string> optional_string(const json::value& object, const std::string& key) {
  const json::value* member = object.as_object().if_contains(key);
  if (member == nullptr || member->is_null()) return std::nullopt;
  return std::string(member->as_string());
}

json::object answer(const json::value& request) {
  const auto read = [&](const std::string& name) { return optional_string(request.at("files"), name); };
  const auto chat_template = tf::core::find_chat_template(read, optional_string(request, "template"));
  if (!chat_template) return {};

  std::vector<std::future<MarkedText>> renders(request.at("threads").as_int64());
  for (auto& render : renders) {
    render = std::async(std::launch::async, [&] {
      return chat_template->render(request.at("messages").as_array(), request.at("tools").as_array(),
                                   request.at("kwargs").as_object(), request.at("add_generation_prompt").as_bool());
    });
  }
  MarkedText marked;
  json::array texts;
  for (auto& render : renders) {
    marked = render.get();
    texts.emplace_back(marked.text);
  }
  json::array spans;
  for (const auto& [begin, end] : marked.user_spans) spans.push_back(json::array{begin, end});
  return {{"texts", texts}, {"user_spans", spans}};
}

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);
  json::parse_options options;
  options.max_depth = 1000;  // so that the template's own bound is the one tested
  for (std::string line; std::getline(std::cin, line);) {
    json::object reply;
    try {
      reply = answer(json::parse(line, {}, options));
    } catch (const tf::core::InputError& error) {
      reply["error"] = error.what();
    }
    std::cout << json::serialize(reply) << '\n' << std::flush;
  }
}
