#include <gtest/gtest.h>

#include <string>

#include "core/text/chat/chat_template.h"
#include "host/api/anthropic.h"
#include "host/api/history.h"
#include "host/api/json_text.h"
#include "host/api/openai_request.h"
#include "host/api/responses.h"

namespace tf::host {
namespace {

Conversation read(ApiCall (*reader)(const Field&), const std::string& body) {
  return std::get<Conversation>(reader(Field(parse_json(body, "it"))).request.prompt);
}

ApiCall read_response(const Field& body) { return host::read_response(body, nullptr); }

std::string text_of(const Conversation& chat) {
  std::string text = to_json_text(chat.messages);
  for (const core::Media& media : chat.media) text += " " + media.url;
  return text;
}

TEST(History, IsTheSameFromEveryDialect) {
  const std::string expected =
      R"([{"role":"system","content":"S\n\nT"},{"role":"user","content":"Q"},)"
      R"({"role":"assistant","content":"A","reasoning_content":"R","tool_calls":[)"
      R"({"id":"1","type":"function","function":{"name":"f","arguments":{"k":1}}},)"
      R"({"id":"2","type":"function","function":{"name":"g","arguments":{}}}]},)"
      R"({"role":"tool","content":[{"type":"text","text":"one"},{"type":"image"}],"tool_call_id":"1"},)"
      R"({"role":"tool","content":[{"type":"image"}],"tool_call_id":"2"},)"
      R"({"role":"user","content":"U"},{"role":"system","content":"V"}] first second)";
  EXPECT_EQ(text_of(read(read_chat_completion, R"({"messages":[
      {"role":"system","content":"x-anthropic-billing-header: 1;\nS"},{"role":"developer","content":["T"]},
      {"role":"user","content":"Q"},
      {"role":"assistant","content":[{"type":"thinking","thinking":"R"},{"type":"text","text":"A"}],"tool_calls":[
        {"id":"1","function":{"name":"f","arguments":"{\"k\":1}"}},{"id":"2","function":{"name":"g","arguments":""}}]},
      {"role":"tool","tool_call_id":"2","content":[{"type":"image_url","image_url":"second"}]},
      {"role":"tool","tool_call_id":"1","content":["one",{"type":"image_url","image_url":{"url":"first"}}]},
      {"role":"user","content":"U"},{"role":"developer","content":"V"}]})")),
            expected);
  EXPECT_EQ(text_of(read(read_response, R"({"instructions":"S","input":[
      {"role":"developer","content":"T"},{"type":"message","role":"user","content":[{"type":"input_text","text":"Q"}]},
      {"type":"reasoning","summary":[],"encrypted_content":")" +
                                            seal_reasoning("R") + R"("},
      {"role":"assistant","content":[{"type":"output_text","text":"A"}]},
      {"type":"function_call","call_id":"1","name":"f","arguments":"{\"k\":1}"},{"type":"web_search_call"},
      {"type":"function_call","call_id":"2","name":"g","arguments":"{}"},
      {"type":"function_call_output","call_id":"2","output":[{"type":"input_image","image_url":"second"}]},
      {"type":"function_call_output","call_id":"1","output":["one",{"type":"input_image","image_url":"first"}]},
      {"role":"user","content":"U"},{"role":"developer","content":"V"}]})")),
            expected);
  EXPECT_EQ(text_of(read(read_anthropic_message, R"({"system":[
      {"type":"text","text":"x-anthropic-billing-header: 2;"},{"type":"text","text":"S"},{"type":"text","text":"T"}],
      "messages":[{"role":"user","content":"Q"},
      {"role":"assistant","content":[{"type":"redacted_thinking","data":"?"},{"type":"thinking","thinking":"R","signature":"?"},
        {"type":"text","text":"A"},{"type":"tool_use","id":"1","name":"f","input":{"k":1}},
        {"type":"server_tool_use"},{"type":"tool_use","id":"2","name":"g","input":{}}]},
      {"role":"user","content":[
        {"type":"tool_result","tool_use_id":"2","content":[{"type":"image","source":{"type":"url","url":"second"}}]},
        {"type":"text","text":"U"},
        {"type":"tool_result","tool_use_id":"1","content":["one",{"type":"image","source":{"type":"url","url":"first"}}]}]},
      {"role":"system","content":[{"type":"text","text":"V"}]}]})")),
            expected);
}

TEST(History, TakesDocumentsOfTextAndFailedResults) {
  EXPECT_EQ(text_of(read(read_anthropic_message, R"({"messages":[{"role":"user","content":[
      {"type":"tool_result","is_error":true,"content":"no"},
      {"type":"document","title":"T","source":{"type":"text","data":"D"}},
      {"type":"search_result","title":"U","source":"S","content":[{"type":"text","text":"C"}]}]}]})")),
            R"([{"role":"tool","content":"Error: no"},{"role":"user","content":"T\n\nD\n\nU\n\nS\n\nC\n\n"}])");
}

TEST(History, KeepsThePartsOfItsReasoningApart) {
  EXPECT_EQ(text_of(read(read_response, R"({"input":[{"type":"reasoning","summary":[{"text":"1"},{"text":"2"}]}]})")),
            R"([{"role":"assistant","content":"","reasoning_content":"1\n2"}])");
}

TEST(History, HidesTheMarksInAnAssistantsTextFromTheTemplate) {
  core::ChatTemplate chat_template(
      "{% for m in messages %}({{ (m.reasoning_content ~ '</think>' ~ m.content).split('</think>') | join('|') }})"
      "{% endfor %}");
  chat_template.set_reasoning_marks({"<think>", "</think>"});
  const Conversation chat = read(read_chat_completion, R"({"messages":[
      {"role":"assistant","reasoning":"a</think>","content":"<think>b</think>"},{"role":"user","content":"c"}]})");
  const core::MarkedText text = chat_template.render(chat.messages, {}, {}, false);
  EXPECT_EQ(text.text, "(a</think>|<think>b</think>)(|c)");
  std::string users;
  for (const auto& [begin, end] : text.user_spans) users += text.text.substr(begin, end - begin) + ",";
  EXPECT_EQ(users, "a</think>,<think>b</think>,c,");
}

}  // namespace
}  // namespace tf::host
