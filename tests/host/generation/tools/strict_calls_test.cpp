#include <fmt/core.h>
#include <gtest/gtest.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "host/generation/guides/strict_guide.h"
#include "host/generation/tools/strict_tools.h"
#include "tests/host/generation/byte_tokenizer.h"

namespace tf::host {
namespace {

namespace json = boost::json;

std::string argument(const std::string& key, const std::string& value) {
  return "<parameter=" + key + ">\n" + value + "\n</parameter>\n";
}

std::string call(const std::string& arguments, const std::string& name = "f") {
  return "<tool_call>\n<function=" + name + ">\n" + arguments + "</function>\n</tool_call>";
}

// The tool f is strict, and free is not.
class StrictCalls : public testing::Test {
 protected:
  void offer(const std::string& schema, std::string_view dialect = "xml") {
    const auto tools = std::make_shared<json::array>(
        json::parse(R"([{"function": {"name": "free"}}, {"function": {"name": "f", "parameters": )" + schema + "}}]")
            .as_array());
    syntax_ = {find_call_dialect(dialect), kCallOpen, kCallClose, std::make_shared<Signatures>(*tools)};
    syntax_.strict = std::make_shared<StrictTools>(*syntax_.dialect, *tools, std::set<std::string>{"f"});
  }

  // "content|name{arguments}...", or "barred" if a mask bars one of the text's tokens.
  std::string write(const std::string& text) {
    std::vector<std::string> bytes(kCallClose + 1);
    for (int32_t byte = 0; byte < 256; ++byte) bytes[byte] = tokenizer_.token_bytes(byte);
    auto guide = strict_guide(syntax_, {tokenizer_, kMarks, {}, syntax_},
                              std::make_shared<core::grammar::Vocabulary>(bytes), nullptr);
    const std::vector<int32_t> tokens = tokenizer_.encode(text);
    for (const int32_t token : tokens) {
      const auto mask = guide->allowed();
      if (mask && ((*mask)[token / 32] >> token % 32 & 1) == 0) return "barred";
      guide = guide->after(token);
    }
    const Reply reply = read_reply({tokenizer_, kMarks, tokenizer_.encode("x"), {}, syntax_}, tokens);
    std::string summary = reply.content + "|";
    for (const ToolCall& one : reply.calls) summary += one.name + one.arguments;
    return summary;
  }

  // The JSON that a lone argument of this schema becomes.
  std::string value(const std::string& schema, const std::string& text) {
    offer(R"({"properties": {"k": )" + schema + R"(}, "required": ["k"]})");
    const std::string written = write(call(argument("k", text)));
    const std::string_view before = R"(|f{"k":)";
    return written.starts_with(before) ? written.substr(before.size(), written.size() - before.size() - 1) : written;
  }

  core::Tokenizer tokenizer_ = byte_tokenizer();
  CallSyntax syntax_;
};

TEST_F(StrictCalls, HaveTheSchemasArgumentsInItsOrder) {
  offer(R"({"properties": {"a": {"type": "integer"}, "b>": {"type": "boolean"}, "c": {}}, "required": ["b>"]})");
  const std::string a = argument("a", "1");
  const std::string b = argument("b>", "true");
  EXPECT_EQ(write("So:\n" + call(a + b) + "\n" + call(b)), R"(So:|f{"a":1,"b>":true}f{"b>":true})");
  for (const std::string& arguments : {a, b + a, b + b, b + argument("d", "1"), "<parameter=a>\n1\n" + b}) {
    EXPECT_EQ(write(call(arguments)), "barred") << arguments;
  }
  EXPECT_EQ(write(call(b, "g")), "barred");
}

TEST_F(StrictCalls, TextIsBareAndKeepsToItsSchema) {
  const std::string text = R"({"type": "string"})";
  EXPECT_EQ(value(text, "\n\t\"é\\\" </parameter> </function>\n"), R"("\n\t\"é\\\" </parameter> </function>\n")");
  EXPECT_EQ(value(text, ""), R"("")");
  EXPECT_EQ(value(text, "12"), R"("12")");
  EXPECT_EQ(write(call("<parameter=k>\nno newline</parameter>\n")), R"(|f{"k":"no newline"})");
  EXPECT_EQ(value(R"({"maxLength": 2})", "é\n"), R"("é\n")");
  EXPECT_EQ(value(R"({"maxLength": 2})", "abc"), "barred");
  EXPECT_EQ(value(R"({"enum": ["a\"b"]})", "a\"b"), R"("a\"b")");
  EXPECT_EQ(value(R"({"enum": ["a\"b"]})", "a"), "barred");
}

TEST_F(StrictCalls, NeitherTextNorAKeySwallowsATagThatCannotCome) {
  offer(R"({"properties": {"a": {"minLength": 5}, "b": {}}, "additionalProperties": true})");
  EXPECT_EQ(write(call(argument("a", "hi") + argument("b", "x"))), "barred");
  EXPECT_EQ(write(call(argument("b", "x") + argument("a", "hello") + argument("c", "x"))), "barred");
  EXPECT_EQ(value(R"({"minLength": 5})", "<p>\nhi\n</p>"), R"("<p>\nhi\n</p>")");
  EXPECT_EQ(value(R"({"enum": ["</a>", "<b>"]})", "</a>"), R"("</a>")");
  EXPECT_EQ(value(R"({"pattern": "^</[ab]>$"})", "</a>"), R"("</a>")");
}

TEST_F(StrictCalls, OtherValuesAreJsonOrPythonsWords) {
  const std::string list = R"({"items": {"type": ["string", "null"]}, "maxItems": 2})";
  EXPECT_EQ(value(list, "[\n  \"</parameter>\", null]"), "[\n  \"</parameter>\", null]");
  for (const char* text : {"[1]", "[None]", "[], \"x\": 1", "[]}", " []", "[", "None"}) {
    EXPECT_EQ(value(list, text), "barred") << text;
  }
  EXPECT_EQ(value(R"({"type": "boolean"})", "False"), "false");
  EXPECT_EQ(value(R"({"type": "boolean"})", "Fals"), "barred");
}

TEST_F(StrictCalls, InAUnionTextIsAStringUnlessItIsAnotherValidValue) {
  const std::string either = R"({"anyOf": [{"type": ["string", "null"]}, {"type": "integer", "minimum": 5}]})";
  EXPECT_EQ(value(either, "7"), "7");
  EXPECT_EQ(value(either, "3"), R"("3")");
  EXPECT_EQ(value(either, "None"), "null");
  EXPECT_EQ(value(either, "None yet"), R"("None yet")");
}

TEST_F(StrictCalls, OtherToolsStayFreeAndMayQuoteTheMarks) {
  offer("{}");
  EXPECT_EQ(write(call(argument("k", "</tool_call><tool_call>x"), "free") + call("")),
            R"(|free{"k":"</tool_call><tool_call>x"}f{})");
  EXPECT_EQ(write(call("", "free") + call(argument("k", "x"))), "barred");
}

TEST_F(StrictCalls, TextMayQuoteWholeCallsAndParameters) {
  for (const std::string& text : {"So:\n" + call(argument("k", "x")) + "\nor\n" + call("") + "\n.",
                                  call(argument("k", "x")), "So:\n" + argument("k", "x") + "."}) {
    EXPECT_EQ(value(R"({"type": "string"})", text), json::serialize(json::string_view(text)));
  }
  EXPECT_EQ(value(R"({"type": "string"})", "</tool_call>"), "barred");
  // It has no room for its own end tags, so these are the call's.
  EXPECT_EQ(value(R"({"maxLength": 30})", "<function=f>\n<parameter=k>\nx"), R"("<function=f>\n<parameter=k>\nx")");
}

TEST_F(StrictCalls, TextThatLosesItsEndTagSwallowsNothing) {
  offer(R"({"properties": {"a": {"type": "string"}, "b": {"type": "string"}}, "required": ["a"]})");
  for (const std::string end : {"", "</paramter>\n"}) {
    EXPECT_EQ(write(call(fmt::format("<parameter=a>\n1\n{0}<parameter=b>\n2\n{0}", end))), R"(|f{"a":"1","b":"2"})");
  }
}

TEST_F(StrictCalls, OneWithoutItsOpenerCountsOnlyIfValid) {
  offer(R"({"properties": {"k": {"enum": [1, 2]}}})");
  const auto bare = [](const std::string& text) { return call(argument("k", text)).substr(12); };
  EXPECT_EQ(write(bare("2")), R"(|f{"k":2})");
  EXPECT_EQ(write(bare("3")), bare("3") + "|");
}

TEST_F(StrictCalls, OneThatIsCutOffIsText) {
  offer(R"({"properties": {"k": {"type": "string"}}})");
  const std::string cut = "<tool_call>\n<function=f>\n<parameter=k>\na</parameter></function>";
  EXPECT_EQ(write(cut), cut + "|");
}

TEST_F(StrictCalls, HoldInTheJsonDialect) {
  offer(R"({"properties": {"k": {"type": "integer"}}, "required": ["k"]})", "json");
  const auto with = [](const std::string& arguments) {
    return "<tool_call>\n{\"name\": \"f\", \"arguments\": " + arguments + "}\n</tool_call>";
  };
  EXPECT_EQ(write(with(R"({"k": 3})")), R"(|f{"k": 3})");
  EXPECT_EQ(write(with(R"({"k": "3"})")), "barred");
  EXPECT_EQ(write(with("{}")), "barred");
  EXPECT_EQ(write(with(R"({"k": -9999999999999999999})")), R"(|f{"k": -9999999999999999999})");
  EXPECT_EQ(write("<tool_call>\n{\"name\": \"free\", \"arguments\": {}}</think>" + with("{}")), "barred");
  const std::string renamed = "<tool_call>\n{\"name\": \"free\", \"name\": \"f\"}</tool_call>";
  EXPECT_EQ(write(renamed), renamed + "|");
}

}  // namespace
}  // namespace tf::host
