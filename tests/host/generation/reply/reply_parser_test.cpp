#include "host/generation/reply/reply_parser.h"

#include <gtest/gtest.h>

#include <boost/json/serialize.hpp>

#include "core/text/grammar/vocabulary.h"
#include "host/generation/guides/reply_guide.h"
#include "host/generation/prompt/prompt.h"
#include "tests/host/generation/byte_tokenizer.h"

namespace tf::host {
namespace {

namespace json = boost::json;

class ReplyParsing : public testing::Test {
 protected:
  Reply parse_tokens(const std::string& prompt, const std::vector<int32_t>& tokens,
                     const std::vector<std::string>& stops = {}) {
    return read_reply({tokenizer_, marks_, tokenizer_.encode(prompt), stops}, tokens);
  }

  Reply parse(const std::string& prompt, const std::string& text, const std::vector<std::string>& stops = {}) {
    return parse_tokens(prompt, tokenizer_.encode(text), stops);
  }

  core::Tokenizer tokenizer_ = byte_tokenizer();
  std::optional<ReasoningMarks> marks_ = kMarks;
};

TEST_F(ReplyParsing, StartsInsideReasoningThatThePromptOpened) {
  const Reply reply = parse("assistant\n<think>\n", "hm\n</think>\n\n four\n");
  EXPECT_EQ(reply.reasoning, "hm\n");
  EXPECT_EQ(reply.content, " four\n");
  EXPECT_EQ(reply.reasoning_tokens, 4);
}

TEST_F(ReplyParsing, StartsInContentWhenThePromptClosedItsReasoning) {
  const Reply reply = parse("<think></think>", "four");
  EXPECT_EQ(reply.reasoning, "");
  EXPECT_EQ(reply.content, "four");
  EXPECT_EQ(reply.reasoning_tokens, 0);
}

TEST_F(ReplyParsing, TheReplyMayOpenItsOwnReasoning) {
  const Reply reply = parse("assistant\n", "<think>\nhm</think>four");
  EXPECT_EQ(reply.reasoning, "hm");
  EXPECT_EQ(reply.content, "four");
}

TEST_F(ReplyParsing, MarksAndToolCallsInTheAnswerAreText) {
  EXPECT_EQ(parse("x", "use <think>a</think> or <tool_call>").content, "use <think>a</think> or <tool_call>");
}

TEST_F(ReplyParsing, AStrayClosingMarkIsDroppedAndAMentionKept) {
  EXPECT_EQ(parse("<think></think>", "</think>\n\nfour").content, "four");
  EXPECT_EQ(parse("<think>", "hm</think>\n</think>four").content, "four");
  EXPECT_EQ(parse("<think>", "hm</think>Two and two.\n</think>\nFour.</think>").content, "Two and two.\n\nFour.");
  for (const std::string text :
       {"the </think> tag", "`</think>`", "split(\"x</think>\")", "```\n</think>\n```", "<b></think></b>",
        "**</think>** ends it", "是</think>。", "a</think> \nb", "~~~\n</think>\n~~~"}) {
    EXPECT_EQ(parse("<think>", "hm</think>" + text).content, text);
  }
}

TEST_F(ReplyParsing, AMarkBetweenBackticksDoesNotEndTheReasoning) {
  EXPECT_EQ(parse("<think>", "a `</think>` b</think>c").reasoning, "a `</think>` b");
  for (const std::string reasoning : {"`a`", "a `b\n", "```\na\n", "a `</think>"}) {
    EXPECT_EQ(parse("<think>", reasoning + "</think>c").content, "c") << reasoning;
  }
}

TEST_F(ReplyParsing, TheBudgetCountsOnPastAMarkBetweenBackticks) {
  const std::vector<int32_t> tokens = tokenizer_.encode("a `</think>");
  ReplyRules rules;
  rules.vocab_size = tokenizer_.vocab_size();
  rules.bytes_of = [this](int32_t token) { return tokenizer_.token_bytes(token); };
  rules.newlines = {'\n'};
  rules.marks = kMarks;
  rules.prompt_end = kMarks.open;
  rules.thinking_budget = tokens.size();
  std::shared_ptr<const core::Guide> guide = reply_guide(rules);
  for (const int32_t token : tokens) guide = guide->after(token);
  for (const int32_t forced : {int32_t{'\n'}, kMarks.close}) {
    core::TokenMask only((rules.vocab_size + 31) / 32);
    core::grammar::allow(only, forced);
    ASSERT_NE(guide->allowed(), nullptr);
    EXPECT_EQ(*guide->allowed(), only);
    guide = guide->after(forced);
  }
  EXPECT_EQ(guide->allowed(), nullptr);
}

TEST_F(ReplyParsing, ForcedContentIsTheReasoningOfAReplyWithoutOther) {
  const auto forced = [this](const std::string& text) {
    ReplyParser parser(tokenizer_, marks_, tokenizer_.encode("<think>"), {});
    parser.force_content();
    const Reply reply = read_reply(std::move(parser), tokenizer_.encode(text));
    return reply.reasoning + "|" + reply.content;
  };
  EXPECT_EQ(forced("four é"), "|four é");
  EXPECT_EQ(forced("four</think>\n "), "|four");
  EXPECT_EQ(forced("hm</think> four "), "hm| four ");
}

TEST_F(ReplyParsing, AMarkSpelledLetterByLetterIsText) {
  const std::string spelled = "a</think>b";
  const Reply reply = parse_tokens("<think>", {spelled.begin(), spelled.end()});
  EXPECT_EQ(reply.reasoning, spelled);
  EXPECT_EQ(reply.content, "");
}

TEST_F(ReplyParsing, WithoutMarksAllIsContent) {
  marks_.reset();
  EXPECT_EQ(parse("<think>", "hm</think>\nfour").content, "hm</think>\nfour");
}

TEST_F(ReplyParsing, StopsCountInTheAnswerOnlyAndKeepTheirTokens) {
  const Reply reply = parse("<think>", "a..</think>b..c", {".."});
  EXPECT_EQ(reply.reasoning, "a..");
  EXPECT_EQ(reply.content, "b");
  EXPECT_EQ(tokenizer_.decode(reply.finish.tokens), "a..</think>b..");
}

TEST_F(ReplyParsing, AnUnfinishedStopIsReleasedAtTheEnd) { EXPECT_EQ(parse("x", "b.", {".."}).content, "b."); }

TEST_F(ReplyParsing, CharactersSurviveTokenEdgesAndBrokenOnesStayOnTheirSideOfTheMark) {
  EXPECT_EQ(parse("<think>", "é</think>😀").content, "😀");
  const Reply broken = parse_tokens("<think>", {0xC3, kMarks.close, 0xA9, 'a', 0xE2});
  EXPECT_EQ(broken.reasoning, "�");
  EXPECT_EQ(broken.content, "�a�");
}

TEST_F(ReplyParsing, SpecialTokensAndTheHeadsPaddingHaveNoText) {
  const Reply reply = parse_tokens("x", {'a', 259, 300, 'b'});
  EXPECT_EQ(reply.content, "ab");
  EXPECT_EQ(reply.finish.tokens.size(), 4);
}

std::string lifted(const char* role, const char* content) {
  json::array messages;
  messages.emplace_back(json::object{{"role", role}, {"content", content}});
  lift_inline_reasoning(messages, "<think>", "</think>");
  const json::value* reasoning = messages[0].as_object().if_contains("reasoning_content");
  return (reasoning != nullptr ? json::serialize(*reasoning) + " " : "") + json::serialize(messages[0].at("content"));
}

TEST(InlineReasoning, MovesOutOfAnAssistantsContentOnly) {
  EXPECT_EQ(lifted("assistant", "<think>\nhm</think>\n\nfour"), R"("hm" "four")");
  EXPECT_EQ(lifted("assistant", "Hm.</think>Four"), R"("Hm." "Four")");
  EXPECT_EQ(lifted("assistant", "Hm.\n</think>\n\n**4**"), R"("Hm.\n" "**4**")");
  EXPECT_EQ(lifted("assistant", "write <think>x</think>"), R"("write <think>x</think>")");
  EXPECT_EQ(lifted("assistant", "<think>a `</think>` b. </think>four"), R"("a `</think>` b. " "four")");
  for (const char* mention :
       {"cut at </think>.", "`</think>`", "</think> ends it", "<think> and </think> are tags",
        "So:\n```\n</think>\n```", "Models emit **</think>** at the end.", "结束标记是</think>。",
        "<code></think></code>", "~~~\nHm.</think>Four\n~~~", "The tag is:\n</think>\nand so on",
        "The tag is:\n</think>\n\nSo.", "It is reasoning</think>answer.", "<think>x</think> is the form."}) {
    EXPECT_EQ(lifted("assistant", mention), json::serialize(json::string_view(mention)));
  }
  EXPECT_EQ(lifted("user", "<think>hm</think>four"), R"("<think>hm</think>four")");
}

}  // namespace
}  // namespace tf::host
