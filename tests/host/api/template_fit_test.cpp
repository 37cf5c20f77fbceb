#include "host/generation/prompt/template_fit.h"

#include <gtest/gtest.h>

#include <string>

#include "host/api/json_text.h"

namespace tf::host {
namespace {

namespace json = boost::json;

// What a template shows of `history`, if it refuses each message `m` for which `fault` holds.
std::string shown(const std::string& history, const std::string& fault) {
  const core::ChatTemplate chat_template(
      "{% for m in messages %}{% set before = '' if loop.first else messages[loop.index0 - 1].role %}{% if " + fault +
      " %}{{ raise_exception('no') }}{% endif %}[{{ m.role[0] }}{{ m.tool_call_id }} {{ m.content }}"
      "{% for c in m.tool_calls %}<{{ c.id }}>{% endfor %}]{% endfor %}");
  json::array messages = parse_json("[" + history + "]", "it").as_array();
  fit_messages(chat_template, messages, {});
  return chat_template.render(messages, {}, {}, true).text;
}

std::string say(const std::string& role, const std::string& text, const std::string& more = {}) {
  return R"({"role":")" + role + R"(","content":")" + text + "\"" + more + "}";
}

TEST(TemplateFit, ASystemMessageBecomesAUsersOnlyIfTheTemplateNeedsThat) {
  const std::string history =
      say("system", "S") + "," + say("user", "Q") + "," + say("system", "T") + "," + say("user", "U");
  EXPECT_EQ(shown(history, "false"), "[s S][u Q][s T][u U]");
  EXPECT_EQ(shown(history, "m.role == 'system' and before"), "[s S][u Q\n\nT\n\nU]");
  EXPECT_EQ(shown(history, "m.role == 'system'"), "[u S\n\nQ\n\nT\n\nU]");

  json::array messages = parse_json("[" + history + "]", "it").as_array();
  fit_messages(core::ChatTemplate("{% for m in messages if m.role != 'system' %}{{ m.content }}{% endfor %}"), messages,
               {});
  EXPECT_EQ(messages.back().at("content"), "Q\n\nT\n\nU");
}

TEST(TemplateFit, RolesAlternateOnlyIfTheTemplateNeedsThat) {
  const std::string history = say("system", "S") + "," + say("assistant", "A") + "," + say("user", "Q") + "," +
                              say("user", "R") + "," + say("assistant", "B") + "," +
                              say("assistant", "C", R"(,"tool_calls":[{"id":"1"}])") + "," + say("tool", "T") + "," +
                              say("user", "U");
  EXPECT_EQ(shown(history, "false"), "[s S][a A][u Q][u R][a B][a C<1>][t T][u U]");
  EXPECT_EQ(shown(history,
                  "(m.role == 'user' and before in ['user', 'tool']) or "
                  "(m.role == 'assistant' and before not in ['user', 'tool'])"),
            "[s S][u ...][a A][u Q\n\nR][a B\n\nC<1>][t T][a ...][u U]");
}

TEST(TemplateFit, CallsChangeOnlyIfTheTemplateNeedsThat) {
  const std::string history =
      say("user", "Q") + "," + say("assistant", "A", R"(,"tool_calls":[{"id":"x"},{"id":"y"}])") + "," +
      say("tool", "X", R"(,"tool_call_id":"x")") + "," + say("tool", "Y", R"(,"tool_call_id":"y")");
  EXPECT_EQ(shown(history, "false"), "[u Q][a A<x><y>][tx X][ty Y]");
  EXPECT_EQ(shown(history, "m.tool_calls | length > 1"), "[u Q][a A<x>][tx X][a <y>][ty Y]");
  EXPECT_EQ(shown(history, "m.role == 'tool' and m.tool_call_id | length != 9"),
            "[u Q][a A<000000001><000000002>][t000000001 X][t000000002 Y]");
  const std::string call = say("assistant", "", R"(,"tool_calls":[{"function":{"name":"f"}}])");
  EXPECT_EQ(shown(say("user", "Q") + "," + call + "," + say("tool", "X"), "m.role == 'tool'"),
            R"([u Q][a {"name":"f"}][u X])");
}

TEST(TemplateFit, ResultsStayForTheTemplateThatShowsThem) {
  core::ChatTemplate chat_template("{% for m in messages if m.role != 'tool' %}{{ m.content }}{% endfor %}");
  chat_template.set_tool_use_source("{% for m in messages %}{{ m.content }}{% endfor %}");
  for (const auto& [tools, role] : {std::pair{json::array(), "user"}, {json::array(1, json::object()), "tool"}}) {
    json::array messages = parse_json("[" + say("user", "Q") + "," + say("tool", "X") + "]", "it").as_array();
    fit_messages(chat_template, messages, tools);
    EXPECT_EQ(messages.back().at("role"), role);
  }
}

TEST(TemplateFit, ARefusedEffortBecomesTheNearestThatIsTaken) {
  const auto fitted = [](const char* asked, const std::string& taken) {
    json::object kwargs{{"reasoning_effort", asked}};
    fit_effort(
        core::ChatTemplate("{% if reasoning_effort not in " + taken + " %}{{ raise_exception('no') }}{% endif %}"),
        kwargs);
    return std::string(kwargs.at("reasoning_effort").as_string());
  };
  for (const auto& [asked, given] :
       {std::pair{"minimal", "low"}, {"medium", "medium"}, {"high", "xhigh"}, {"max", "xhigh"}, {"slip", "slip"}}) {
    EXPECT_EQ(fitted(asked, "['low', 'medium', 'xhigh']"), given);
  }
  EXPECT_EQ(fitted("minimal", "['none', 'high']"), "high");
  EXPECT_EQ(fitted("low", "[]"), "low");
}

}  // namespace
}  // namespace tf::host
