#include "host/api/openai_request.h"

#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "core/util/error.h"
#include "host/api/json_text.h"

namespace tf::host {
namespace {

// A later duplicate of a key replaces the first.
ApiCall chat(const std::string& fields) {
  return read_chat_completion(Field(parse_json(R"({"messages":[{"role":"user"}],)" + fields + "}", "it")));
}

ApiCall completion(const std::string& fields) { return read_completion(Field(parse_json("{" + fields + "}", "it"))); }

std::string messages_of(const std::string& messages) {
  return to_json_text(std::get<Conversation>(chat(R"("messages":)" + messages).request.prompt).messages);
}

std::string refusal(ApiCall (*read)(const std::string&), const std::string& fields) {
  try {
    read(fields);
  } catch (const core::InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(OpenAiRequest, ReadsEveryOption) {
  const ApiCall call = chat(R"("temperature":0.5,"top_k":7.0,"top_p":0.25,"min_p":0.125,"seed":18446744073709551615,
      "max_tokens":9,"max_completion_tokens":5,"stop":"x","ignore_eos":true,"draft":false,"stream":true)");
  const GenerationRequest& request = call.request;
  EXPECT_EQ(request.sampling.temperature, 0.5F);
  EXPECT_EQ(request.sampling.top_k, 7U);
  EXPECT_EQ(request.sampling.top_p, 0.25F);
  EXPECT_EQ(request.sampling.min_p, 0.125F);
  EXPECT_EQ(request.seed, UINT64_MAX);
  EXPECT_EQ(request.max_tokens, 5U);
  EXPECT_EQ(request.stop, std::vector<std::string>{"x"});
  EXPECT_TRUE(request.ignore_eos && !request.draft);
  EXPECT_TRUE(call.stream);
}

TEST(OpenAiRequest, IgnoresNullsUnknownFieldsAndNeutralValues) {
  const GenerationRequest request =
      chat(R"("temperature":null,"stop":null,"tools":null,"stream_options":null,"user":"u","n":1,
      "logprobs":false,"presence_penalty":0.0,"logit_bias":{},"response_format":{"type":"text"},"top_k":-1,
      "tool_choice":"none","metadata":{"a":1})")
          .request;
  EXPECT_FALSE(request.sampling.temperature || request.seed || request.max_tokens);
  EXPECT_EQ(request.sampling.top_k, 0U);
  EXPECT_TRUE(request.stop.empty());
}

TEST(OpenAiRequest, BringsMessagesIntoTheTemplatesShape) {
  EXPECT_EQ(messages_of(R"([{"role":"developer","content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]}])"),
            R"([{"role":"system","content":"a\nb"}])");
  EXPECT_EQ(messages_of(R"([{"role":"assistant","content":null,"reasoning":"r","refusal":null,
                             "tool_calls":[{"id":"1","function":{"name":"f","arguments":"{\"x\":[1]}"}}]}])"),
            R"([{"role":"assistant","content":"","reasoning_content":"r",)"
            R"("tool_calls":[{"id":"1","type":"function","function":{"name":"f","arguments":{"x":[1]}}}]}])");
}

TEST(OpenAiRequest, APromptIsTextOrIdsOrAListOfOne) {
  EXPECT_EQ(std::get<RawText>(completion(R"("prompt":["a"])").request.prompt).text, "a");
  for (const char* fields : {R"("prompt":[1,2])", R"("prompt":[[1,2]])"}) {
    EXPECT_EQ(std::get<std::vector<int32_t>>(completion(fields).request.prompt), (std::vector<int32_t>{1, 2}));
  }
}

TEST(OpenAiRequest, ARefusalNamesTheField) {
  const std::pair<const char*, const char*> chats[] = {
      {R"("messages":null)", "'messages' is required"},
      {R"("messages":[])", "'messages' must not be empty"},
      {R"("messages":["hi"])", "'messages[0]' must be an object, not a string"},
      {R"("messages":[{"role":"user","content":7}])", "'messages[0].content' must be a string or an array of parts"},
      {R"("messages":[{"role":"user","content":[{"type":"image_url"}]}])",
       "'messages[0].content[0].image_url.url' is required"},
      {R"("tools":[{"type":"function"}])", "'tools[0].function.name' is required"},
      {R"("tool_choice":"required")", "'tool_choice' asks for a call, and 'tools' holds no function"},
      {R"("tools":[{"function":{"name":"f"}}],"tool_choice":{"type":"function","function":{"name":"g"}})",
       R"('tool_choice.function.name' is "g", and 'tools' holds no such function)"},
      {R"("tool_choice":"some")", R"('tool_choice' must be auto, none or required, not "some")"},
      {R"("logit_bias":{"cat":1})", R"('logit_bias' must have token ids for keys, not "cat")"},
      {R"("top_logprobs":2)", "'top_logprobs' needs 'logprobs' to be true"},
      {R"("response_format":{"type":"json_schema","json_schema":{}})",
       "'response_format.json_schema.schema' is required"},
      {R"("temperature":"hot")", "'temperature' must be a number, not a string"},
      {R"("max_tokens":1.5)", "'max_tokens' must be an integer from 1 to 2147483647, not 1.5"},
      {R"("stop":["a",""])", "'stop[1]' must be 1 to 4096 bytes long"},
      {R"("stream":1)", "'stream' must be true or false, not 1"},
      {R"("best_of":2)", "'best_of' is not supported, except as 'n'"},
      {R"("guided_grammar":"a")", "'guided_grammar' is not supported"},
  };
  for (const auto& [fields, message] : chats) EXPECT_EQ(refusal(chat, fields), message);
  EXPECT_EQ(refusal(completion, R"("prompt":[1,4294967297])"),
            "'prompt[1]' is token id 4294967297, which is out of range");
  EXPECT_EQ(refusal(completion, R"("prompt":["a","b"],"n":65)"),
            "'prompt' holds too many prompts: with 'n' they may make 128 choices");
}

TEST(JsonText, IsPlainAndValid) {
  const boost::json::array values = {0.95, 2.0, std::numeric_limits<double>::infinity(), "a\n\xFF"};
  EXPECT_EQ(to_json_text(values), R"([0.95,2,null,"a\n�"])");
}

}  // namespace
}  // namespace tf::host
