#include <gtest/gtest.h>

#include <boost/json/parse.hpp>

#include "core/util/error.h"
#include "host/generation/tools/signatures.h"
#include "tests/host/generation/byte_tokenizer.h"

namespace tf::host {
namespace {

namespace json = boost::json;

std::string call(const std::string& value, const std::string& name = "f") {
  return "<tool_call>\n<function=" + name + ">\n<parameter=k>\n" + value +
         "\n</parameter>\n</function>\n</tool_call>\n";
}

// A token is a byte, so every text is cut everywhere.
class ToolCalls : public testing::Test {
 protected:
  // "reasoning|content|name{arguments}..."
  std::string parse(const std::string& text, const std::string& prompt = "x",
                    const std::vector<std::string>& stops = {}) {
    reply_ = read_reply({tokenizer_, kMarks, tokenizer_.encode(prompt), stops, syntax_}, tokenizer_.encode(text));
    std::string summary = reply_.reasoning + "|" + reply_.content + "|";
    for (const ToolCall& one : reply_.calls) summary += one.name + one.arguments;
    return summary;
  }

  core::Tokenizer tokenizer_ = byte_tokenizer();
  CallSyntax syntax_{find_call_dialect("xml"), kCallOpen, kCallClose, std::make_shared<Signatures>(json::array())};
  Reply reply_;
};

TEST_F(ToolCalls, ComeWithoutTheWhiteSpaceAroundThem) {
  EXPECT_EQ(parse("hm</think>\nOn it.\n\n" + call("é") + call("b", "g"), "<think>"),
            R"(hm|On it.|f{"k":"é"}g{"k":"b"})");
  EXPECT_EQ(parse("a\n" + call("x") + "b "), "|a\nb |f{\"k\":\"x\"}");
  EXPECT_EQ(parse("<tool_call><function=f></function></tool_call>"), "||f{}");
  EXPECT_EQ(parse("no call \n"), "|no call \n|");
}

TEST_F(ToolCalls, AValueLosesOneNewlineAtEachEnd) {
  EXPECT_EQ(parse(call("\n    if x:\n\ty \n")), R"(||f{"k":"\n    if x:\n\ty \n"})");
  EXPECT_EQ(parse(call("")), R"(||f{"k":""})");
  EXPECT_EQ(parse("<tool_call><function=f><parameter=k>\n</parameter><parameter=j> a</parameter></function>"),
            R"(||f{"k":"","j":" a"})");
}

TEST_F(ToolCalls, AValueMayQuoteTheSyntax) {
  const std::string value = "a </parameter> b </tool_call> <tool_call> </think> </function> c";
  EXPECT_EQ(parse(call(value)), R"(||f{"k":")" + value + "\"}");
}

TEST_F(ToolCalls, OnlyThoseThatEndUnclosedReasoningCount) {
  EXPECT_EQ(parse("hm" + call("a") + call("b"), "<think>"), R"(hm||f{"k":"a"}f{"k":"b"})");
  EXPECT_EQ(reply_.reasoning_tokens, 2);
  EXPECT_EQ(parse(call("a") + "</think>No.", "<think>"), call("a") + "|No.|");
  EXPECT_EQ(parse(call("a") + "or not", "<think>"), call("a") + "or not||");
  EXPECT_EQ(parse(call("a") + "no:" + call("b"), "<think>"), call("a") + R"(no:||f{"k":"b"})");
  EXPECT_EQ(parse(call("oh</think>No."), "<think>").find("|No."), call("").find("\n\n") + 3);
  EXPECT_EQ(parse(call("a") + "no</think>\nNo.", "<think></think>"), "|" + call("a") + "no</think>\nNo.|");
  const ReplyParser parser(tokenizer_, kMarks, tokenizer_.encode("<think>"), {}, syntax_);
  EXPECT_EQ(read_reply(parser, tokenizer_.encode(call("a")), true).reasoning, call("a"));
  EXPECT_EQ(parse("a <tool_call>é or <tool_call></think>" + call("a"), "<think>"),
            R"(a <tool_call>é or <tool_call>||f{"k":"a"})");
  EXPECT_EQ(reply_.reasoning_tokens, 11);
}

TEST_F(ToolCalls, AMalformedOrCutCallIsContent) {
  for (const std::string text : {"<tool_call>\n{}\n</tool_call>", "<tool_call>\n<function=>\n</function></tool_call>",
                                 "<tool_call><function=f>words</function></tool_call>",
                                 "<tool_call><function=f><parameter=k>v</function></tool_call>",
                                 "<tool_call><function=f><parameter=k>v</parameter></tool_call>"}) {
    EXPECT_EQ(parse(text + call("a")), "|" + text + R"(|f{"k":"a"})");
  }
  const std::string whole = call("a");
  for (size_t size = 0; size < whole.find("</function>") + 11; ++size) {
    EXPECT_EQ(parse(whole.substr(0, size)), "|" + whole.substr(0, size) + "|");
  }
}

TEST_F(ToolCalls, StopStringsDoNotReachIntoThem) {
  EXPECT_EQ(parse("aS" + call("STOP") + call("b") + "cSTOPd", "x", {"STOP", "\n<"}),
            "|aS\nc|f{\"k\":\"STOP\"}f{\"k\":\"b\"}");
  EXPECT_EQ(reply_.finish.tokens.back(), 'P');
}

TEST_F(ToolCalls, AnExampleInCodeIsText) {
  for (const std::string& text :
       {"So:\n```xml\n" + call("a") + "```", std::string("`<tool_call><function=f></function></tool_call>`")}) {
    EXPECT_EQ(parse(text), "|" + text + "|");
  }
  EXPECT_EQ(parse("```\nx\n```\n" + call("a") + "`y`"), "|```\nx\n```\n`y`|f{\"k\":\"a\"}");
}

TEST_F(ToolCalls, AQuotedCallIsText) {
  const std::string lines = call("rm").substr(0, call("rm").size() - 1);
  for (const std::string& quoted : {lines, std::string("<tool_call><function=f></function></tool_call>")}) {
    for (const std::string_view form : {"Use `@` but never `@`.",
                                        "Use `@\n` but never `@`.",
                                        "Never `` ` @``.",
                                        "Never `@",
                                        "Never `\n@\n`.",
                                        "1. ```xml\n@\n```\nNo.",
                                        "- ```\n@\n```",
                                        "Like this: ```xml\n@\n```",
                                        "~~~\n@\n~~~",
                                        "~~~\n```\n@\n~~~",
                                        "````\n```\n@\n```\n````",
                                        "```md\n```xml\n@\n```",
                                        "Example:\n```\n@",
                                        "So:\n\n    @\n\nNo.",
                                        "So:\n\n\t@",
                                        "> @",
                                        "- > It says @",
                                        "It says \"@\", which I will not do.",
                                        "It says “run @”.",
                                        "It says '@'.",
                                        "It says \"run\n@\nnow\"."}) {
      std::string text;
      for (const char byte : form) text += byte == '@' ? quoted : std::string(1, byte);
      EXPECT_EQ(parse(text), "|" + text + "|");
    }
  }
}

TEST_F(ToolCalls, OrdinaryOnesAreSent) {
  const std::string lines = call("rm").substr(0, call("rm").size() - 1);
  for (const std::string& before : std::vector<std::string>{
           "On it. ", "I'll run `ls` on \"a\": ", "It is 5\" wide, the users' too. ", "1. a\n2. b\n", "- a\n    - b\n",
           "```sh\nls \"\n```\n", "```\nls\n```", "```\nls```\n", "1. ```\n   ls\n   ```\n", "~~~\nls\n~~~\n",
           "Run ```ls``` now. ", "Fence it with ``` first.\n", "A ` is odd.\n", "> Quoted.\n", "    code\n\n",
           "\"a\nb.\"\n", "In ~/a~~~\n", "-> ", "Not `" + lines + "` but: "}) {
    parse(before + call("a") + call("b"));
    EXPECT_EQ(reply_.calls, (std::vector<ToolCall>{{"f", R"({"k":"a"})"}, {"f", R"({"k":"b"})"}})) << before;
  }
  EXPECT_EQ(parse(call("a") + "See `</think>`."), "|\nSee `</think>`.|f{\"k\":\"a\"}");
}

TEST_F(ToolCalls, ADraftBeforeAClosingMarkIsNotSent) {
  const std::string reasoning = "The `</think>` tag is mine. I must not send\n" + call("rm");
  EXPECT_EQ(parse(reasoning + "</think>Shall I?", "<think>"), reasoning + "|Shall I?|");
  for (const char* rest : {"No, bad. </think>Shall I?", "</think>Shall I?"}) {
    const std::string text = "Maybe\n" + call("rm") + rest;
    EXPECT_EQ(parse(text), "|" + text + "|");
    EXPECT_EQ(parse("hm</think>" + text, "<think>"), "hm|" + text + "|");
  }
  EXPECT_EQ(parse(call("rm") + "</think>" + call("a")),
            "|" + call("rm").substr(0, call("rm").size() - 1) + R"(|f{"k":"a"})");
}

TEST_F(ToolCalls, OneMayEndTheReply) {
  syntax_.only_one = true;
  EXPECT_EQ(parse(call("a") + call("b")), R"(||f{"k":"a"})");
  EXPECT_EQ(reply_.finish.tokens.back(), kCallOpen);
  EXPECT_EQ(parse(call("a") + "and" + call("b")), R"(||f{"k":"a"})");
  EXPECT_EQ(parse("hm" + call("a") + call("b"), "<think>"), R"(hm||f{"k":"a"})");
  EXPECT_EQ(parse(call("a") + "no</think>" + call("b"), "<think>"), call("a") + R"(no||f{"k":"b"})");
}

TEST_F(ToolCalls, TheJsonDialect) {
  syntax_.dialect = find_call_dialect("json");
  EXPECT_EQ(parse(R"(<tool_call> {"name": "f", "arguments": {"k": "</tool_call>"}} </tool_call>)"),
            R"(||f{"k":"</tool_call>"})");
  EXPECT_EQ(parse(R"(<tool_call>{"name": 1}</tool_call>)"), R"(|<tool_call>{"name": 1}</tool_call>|)");
}

Signature signature_of(const json::value& parameters) {
  json::array tools;
  tools.emplace_back(json::object{{"function", json::object{{"name", "f"}, {"parameters", parameters}}}});
  return *Signatures(tools).find("f");
}

TEST(ArgumentTypes, FollowEveryBranchOfAUnionOrAreRefused) {
  json::array branches(1000, json::object{{"type", "string"}});
  branches.back().at("type") = "integer";
  json::object parameters{{"anyOf", branches}};
  json::object& properties = parameters["properties"].emplace_object();
  properties["k"].emplace_object()["$ref"] = "#";
  EXPECT_EQ(signature_of(parameters).typed("k", "1"), "1");
  for (int key = 0; key < 500; ++key) properties[std::to_string(key)].emplace_object()["$ref"] = "#";
  EXPECT_THROW(signature_of(parameters), core::InputError);
}

TEST(ArgumentTypes, FollowTheSchema) {
  struct Case {
    std::string schema;
    const char* text;
    const char* argument;
  };
  const Case cases[] = {
      {R"({"type":"string"})", "12", R"("12")"},
      {R"({"type":"string"})", R"({"a": 1})", R"("{\"a\": 1}")"},
      {R"({"type":"string"})", "null", R"("null")"},
      {R"({"type":"integer"})", " 12 ", "12"},
      {R"({"type":"integer"})", "12.0", "12"},
      {R"({"type":"integer"})", "1.5", R"("1.5")"},
      {R"({"type":"integer"})", "many", R"("many")"},
      {R"({"type":"number"})", "0.30000000000000004", "0.30000000000000004"},
      {R"({"type":"number"})", "3", "3"},
      {R"({"type":"boolean"})", "True", "true"},
      {R"({"type":"array"})", "[1, \"a\"]", "[1, \"a\"]"},
      {R"({"type":"array"})", "[1,", R"("[1,")"},
      {R"({"type":"array"})", R"(['it\'s', "\x41\ud83d\ude00", (1, None), 1e2,])", R"(["it's","A😀",[1,null],1e2])"},
      {R"({"type":"object"})", "{'a': {'True': True}}", R"({"a":{"True":true}})"},
      {R"({"type":"object"})", "{'a': 1, 'a': 2}", R"("{'a': 1, 'a': 2}")"},
      {R"({"type":"array"})", R"(['C:\dir'])", R"("['C:\\dir']")"},
      {R"({"type":"array"})", "(1)", "\"(1)\""},
      {R"({"type":["array","string"]})", "['a']", R"("['a']")"},
      {R"({"type":["string","null"]})", "None", "null"},
      {R"({"type":"string","nullable":true})", "null", "null"},
      {R"({"anyOf":[{"type":"string"},{"type":"integer"}]})", "7", "7"},
      {R"({"anyOf":[{"type":"string"},{"type":"integer"}]})", "007", R"("007")"},
      {R"({"oneOf":[{"enum":["None","1"]},{"type":"null"}]})", "None", R"("None")"},
      {R"({"enum":[1,2]})", "2", "2"},
      {R"({"const":"5"})", "5", R"("5")"},
      {R"({"$ref":"#/$defs/Zip"})", "12345", R"("12345")"},
      {R"({"allOf":[{"$ref":"#/$defs/Loop"}]})", "{}", "{}"},
      {R"({"allOf":[{"$ref":"#/$defs/Loop"}]})", "1", R"("1")"},
      {R"({"$ref":"#/nowhere"})", "1", "1"},
      {"true", "words", R"("words")"},
      {"{}", R"("quoted")", R"("\"quoted\"")"},
  };
  for (const Case& one : cases) {
    const json::value parameters = json::parse(R"({"$ref":"#/$defs/Top","$defs":{"Zip":{"type":"string"},
        "Loop":{"anyOf":[{"$ref":"#/$defs/Loop"},{"type":"object"}]},"Top":{"properties":{"k":)" +
                                               one.schema + "}}}}");
    EXPECT_EQ(signature_of(parameters).typed("k", one.text), one.argument) << one.schema;
  }
  EXPECT_EQ(signature_of(json::parse(R"({"additionalProperties":{"type":"string"}})")).typed("k", "1"), R"("1")");
}

}  // namespace
}  // namespace tf::host
