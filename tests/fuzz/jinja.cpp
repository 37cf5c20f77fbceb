// build: core/text/jinja/*.cpp core/text/chat/chat_template.cpp core/text/chat/hidden_marks.cpp
// build: core/text/utf8.cpp tests/fuzz/support/boost_json.cpp -lutf8proc -lfmt
#include <boost/json/parse.hpp>

#include "core/text/chat/chat_template.h"
#include "tests/fuzz/fuzz.h"

// The input is a chat template.
void fuzz(std::string_view input) {
  static const boost::json::value kChat = boost::json::parse(R"({
    "messages": [
      {"role": "system", "content": " Be brief.\n"},
      {"role": "user", "content": [{"type": "text", "text": "wörld 😀"}, {"type": "image"}]},
      {"role": "assistant", "content": "<think>a</think>b",
       "tool_calls": [{"function": {"name": "f", "arguments": {"a": [1.5, null, true], "b": -7}}}]},
      {"role": "tool", "content": ""}],
    "tools": [{"type": "function", "function": {"name": "f", "parameters": {"properties": {"a": {"type": "array"}}}}}],
    "kwargs": {"s": "  Hello, wörld  ", "n": 7, "nums": [3, 1, 2], "d": {"b": 1, "é": {"x": "y\n"}}}})");
  tf::core::ChatTemplate chat_template(input, {{"eos_token", "</s>"}});
  chat_template.set_reasoning_marks({"<think>", "</think>"});
  const tf::core::MarkedText prompt = chat_template.render(
      kChat.at("messages").as_array(), kChat.at("tools").as_array(), kChat.at("kwargs").as_object(), true);
  size_t covered = 0;
  for (const auto& [begin, end] : prompt.user_spans) {
    require(covered <= begin && begin <= end && end <= prompt.text.size());
    covered = end;
  }
}
