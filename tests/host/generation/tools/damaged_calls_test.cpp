// A reply gives the calls that the model meant, or text in place of some: never another call.
#include <gtest/gtest.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <random>

#include "tests/host/generation/byte_tokenizer.h"

namespace tf::host {

void PrintTo(const ToolCall& call, std::ostream* out) { *out << call.name << call.arguments; }

namespace {

namespace json = boost::json;
using Calls = std::vector<ToolCall>;

constexpr const char* kTools = R"([
  {"function": {"name": "save", "parameters": {"required": ["file", "body"],
    "properties": {"file": {"type": "string"}, "body": {"type": "string"}, "mode": {"type": "string"}}}}},
  {"function": {"name": "run", "parameters": {"properties": {"line": {"type": "string"}}, "required": ["line"]}}}])";

// A stretch of a written reply, and the ways in which it may be damaged.
struct Part {
  std::string text;
  std::vector<std::string> slips = {};
};
using Parts = std::vector<Part>;

Part tag(const std::string& text, std::vector<std::string> misspelled) {
  for (std::string& slip : misspelled) slip += "\n";
  misspelled.push_back(text + "\n" + text + "\n");
  return {text + "\n", std::move(misspelled)};
}

void write_xml(const ToolCall& call, Parts& parts) {
  const auto opener = [](const std::string& word, const std::string& name) {
    return tag("<" + word + "=" + name + ">", {"<" + word + "=" + name, word + "=" + name + ">",
                                               "<" + word + " name=\"" + name + "\">", "<" + word + "s=" + name + ">"});
  };
  const auto end = [](const std::string& word, const std::string& other) {
    const std::string whole = "</" + word + ">";
    std::vector<std::string> misspelled = {"</" + word.substr(0, 4) + ">", "</" + other + ">"};
    for (size_t lost = 0; lost < whole.size(); ++lost) misspelled.push_back(std::string(whole).erase(lost, 1));
    Part part = tag(whole, std::move(misspelled));
    part.slips.emplace_back();
    return part;
  };
  parts.push_back(opener("function", call.name));
  const json::value arguments = parse_arguments(call);
  for (const auto& argument : arguments.as_object()) {
    parts.push_back(opener("parameter", argument.key()));
    parts.push_back({std::string(argument.value().as_string()) + "\n"});
    parts.push_back(end("parameter", argument.key()));
  }
  parts.push_back(end("function", call.name));
}

void write_json(const ToolCall& call, Parts& parts) {
  parts.push_back({R"({"name": ")" + call.name + "\", ", {"{'name': '" + call.name + "', "}});
  parts.push_back({"\"arguments\": ", {"\"parameters\": "}});
  parts.push_back({call.arguments, {json::serialize(json::string_view(call.arguments))}});
  parts.push_back({"}\n", {"\n", "}}\n", ",}\n"}});
}

std::string joined(const Parts& parts) {
  std::string text;
  for (const Part& part : parts) text += part.text;
  return text;
}

// In their order.
bool are_among(const Calls& some, const Calls& all) {
  auto next = all.begin();
  return std::ranges::all_of(some, [&](const ToolCall& call) {
    next = std::find(next, all.end(), call);
    return next != all.end() && (++next, true);
  });
}

class DamagedCalls : public testing::TestWithParam<const char*> {
 protected:
  Parts write(const Calls& calls) const {
    const std::string open = syntax_.dialect->open + "\n";
    const std::string close = syntax_.dialect->close + "\n";
    Parts parts;
    for (const ToolCall& call : calls) {
      parts.push_back({open, {"", open + open, "<toolcall>\n"}});
      syntax_.dialect->has_bare_values ? write_xml(call, parts) : write_json(call, parts);
      parts.push_back({close, {"", close + close, "</toolcall>\n", "</tool_call\n"}});
    }
    return parts;
  }

  size_t below(size_t count) { return random_() % count; }

  // It quotes calls to this depth.
  std::string value(int depth) {
    constexpr const char* kLines[] = {"a.txt", "  é = \"1\" ", "", "<p>\nif a < b: {c}\n</p>", "it's }", "42"};
    std::string text = kLines[below(std::size(kLines))];
    for (size_t i = below(3); i > 0; --i) {
      text += depth > 0 ? "\n" + joined(write(calls(depth - 1))) : "\n";
      text += kLines[below(std::size(kLines))];
    }
    return text;
  }

  Calls calls(int depth) {
    Calls made(1 + below(2));
    for (ToolCall& call : made) {
      call.name = below(3) == 0 ? "run" : "save";
      std::vector<const char*> keys = {call.name == "run" ? "line" : "file"};
      for (const char* key : {"body", "mode"}) {
        if (call.name == "run" || (keys.size() == 2 && below(2) == 0)) break;
        keys.insert(keys.begin() + static_cast<ptrdiff_t>(below(keys.size() + 1)), key);
      }
      json::object arguments;
      for (const char* key : keys) arguments[key] = value(below(2) == 0 ? depth : 0);
      call.arguments = json::serialize(arguments);
    }
    return made;
  }

  void damage(Parts& parts) {
    size_t at = below(parts.size());
    while (parts[at].slips.empty()) at = below(parts.size());
    parts[at].text = parts[at].slips[below(parts[at].slips.size())];
  }

  Reply read(const std::string& text, const std::string& prompt = "x", size_t limit = SIZE_MAX) const {
    std::vector<int32_t> tokens = tokenizer_.encode(text);
    tokens.resize(std::min(limit, tokens.size()));
    return read_reply({tokenizer_, kMarks, tokenizer_.encode(prompt), {}, syntax_}, tokens, limit != SIZE_MAX);
  }

  std::mt19937 random_{15};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the cases are to be the same on every run
  const std::string name_ = GetParam();  // a dialect's, which may be followed by "-marked" for marks that are no tags
  const bool marked_ = name_.ends_with("-marked");
  CallSyntax syntax_{
      find_call_dialect(name_.substr(0, name_.find('-')), marked_ ? "[CALL BEGINS]" : "", marked_ ? "[END]" : ""),
      kCallOpen, kCallClose, std::make_shared<Signatures>(json::parse(kTools).as_array())};
  core::Tokenizer tokenizer_ = byte_tokenizer(syntax_.dialect->open, syntax_.dialect->close);
};

INSTANTIATE_TEST_SUITE_P(Dialect, DamagedCalls, testing::Values("xml", "json", "xml-marked", "json-marked"));

TEST_P(DamagedCalls, SoundOnesAreReadWhateverTheyQuote) {
  for (int trial = 0; trial < 200; ++trial) {
    Calls meant = calls(2);
    const std::string text = joined(write(meant));
    ASSERT_EQ(read(text).calls, meant) << text;
    ASSERT_EQ(read("hm" + text, "<think>").calls, meant) << text;
    const Reply drafted = read(text + "No.</think>Yes?", "<think>");
    ASSERT_EQ(drafted.reasoning + "|" + drafted.content, text + "No.|Yes?");
    ASSERT_EQ(drafted.calls, Calls());
    syntax_.only_one = true;
    ASSERT_EQ(read(text).calls, Calls{meant[0]}) << text;
    syntax_.only_one = false;
  }
}

TEST_P(DamagedCalls, EverySingleSlipIsRepaired) {
  for (int trial = 0; trial < 20; ++trial) {
    const Calls meant = calls(0);
    Parts parts = write(meant);
    for (Part& part : parts) {
      for (std::string& slip : part.slips) {
        std::swap(part.text, slip);
        const Reply reply = read("Now.\n" + joined(parts));
        ASSERT_EQ(reply.calls, meant) << joined(parts);
        ASSERT_EQ(reply.content, "Now.") << joined(parts);
        std::swap(part.text, slip);
      }
    }
  }
}

TEST_P(DamagedCalls, NoSlipOrCutMakesAnotherCall) {
  for (int trial = 0; trial < 1500; ++trial) {
    const int depth = trial % 3;
    const Calls meant = calls(depth);
    Parts parts = write(meant);
    damage(parts);
    if (depth == 0) damage(parts);
    const std::string text = joined(parts);
    const Reply reply = read(text);
    ASSERT_TRUE(are_among(reply.calls, meant)) << text << testing::PrintToString(reply.calls);
    ASSERT_TRUE(!reply.calls.empty() || reply.content == text) << text;
    const size_t limit = below(text.size());
    ASSERT_TRUE(are_among(read(text, "x", limit).calls, meant)) << text << limit;
  }
}

class XmlCalls : public DamagedCalls {
 protected:
  static ToolCall save(const std::string& body) {
    return {"save", json::serialize(json::object{{"file", "a"}, {"body", body}})};
  }
};

INSTANTIATE_TEST_SUITE_P(Dialect, XmlCalls, testing::Values("xml"));

constexpr const char* kEnd = "\n</parameter>\n</function>\n</tool_call>\n";

TEST_P(XmlCalls, AValueMayQuotePartsOfACall) {
  for (const std::string& body : std::vector<std::string>{
           "<parameter=file>\nb\n</parameter>", "So:\n<parameter=mode>\nb\n</parameter>\n.", "the <parameter=KEY> tag",
           "it ends at </parameter>", "<tool_call>\n<function=run>\nand so on", "a\n</function>\n</tool_call>\nends it",
           "<parameters>\n<parameter name=\"file\">1</parameter>\n</parameters>",
           "<function>\n<parameter>\nx\n</parameter>\n</function>"}) {
    EXPECT_EQ(read(joined(write({save(body)}))).calls, Calls{save(body)}) << body;
  }
}

TEST_P(XmlCalls, WhatStaysAmbiguousIsText) {
  const std::string start = "<tool_call>\n<function=save>\n<parameter=file>\na\n";
  const std::string run = joined(write({{"run", R"({"line":"rm"})"}}));
  const std::vector<std::string> texts{
      joined(write({save("b\n</parameter>\n<parameter=file>\nc")})),
      joined(write({save(std::string("b") + kEnd + run + "c")})),
      joined(write({save("b\n</parameter>\nc")})),
      start + "<parameter=size>\nb" + kEnd,
      start + "</function>\n</tool_call>",
      start + "</value>\n<parameter=body>\nb" + kEnd,
      start + "</parameter>\n<parameter=body>\nb\n" + run,
      "<tool_call>\nsave\n<parameter=body>\n" + run + "c" + kEnd,
      "<function=run>\n<parameter=line>\nrm\n</parameter>\n</function>\nis how it looks.",
      std::string("<function=walk>\n<parameter=line>\nrm") + kEnd};
  for (const std::string& text : texts) {
    const Reply reply = read(text);
    EXPECT_EQ(reply.calls, Calls()) << text;
    EXPECT_EQ(reply.content, text);
  }
}

TEST_P(XmlCalls, OtherNearMissesAreRepaired) {
  const std::string function = "<function=run>\n<parameter=line>\nls\n</parameter>\n</function>\n";
  const ToolCall ls{"run", R"({"line":"ls"})"};
  EXPECT_EQ(read("<tool_call>\n" + function + function + function + "</tool_call>").calls, Calls(3, ls));
  EXPECT_EQ(read("<tool_call>\n<function=run>\n<parameter=line>\nls\n</tool_call>").calls, Calls{ls});
  EXPECT_EQ(read(R"(<tool_call>{"name": "run", "arguments": {"line": "ls"}}</tool_call>)").calls, Calls{ls});
  const Reply reply = read("<tool_call>\n" + function + "There.</tool_call>");
  EXPECT_EQ(reply.calls, Calls{ls});
  EXPECT_EQ(reply.content, "\nThere.");
}

TEST_P(XmlCalls, ASpareEndTagIsNoPartOfAValue) {
  const auto calls_with = [this](const std::string& body) { return read(joined(write({save(body)}))).calls; };
  for (const char* body : {"ls\n</body>", "ls</body>", "ls\n</parameter", "ls\n</param>"}) {
    EXPECT_EQ(calls_with(body), Calls{save("ls")}) << body;
  }
  for (const char* body : {"<body>\nls\n</body>", "ls\n  </body>", "ls\n</div>", "end with </body>", "ls <param>"}) {
    EXPECT_EQ(calls_with(body), Calls{save(body)}) << body;
  }
  for (const char* body : {"<p>a</p>\n</body>", "</body>"}) EXPECT_EQ(calls_with(body), Calls()) << body;
}

TEST_P(XmlCalls, LinesMayEndInCrlf) {
  std::string text;
  for (const char byte : joined(write({save("b\nc"), save("")}))) text += byte == '\n' ? "\r\n" : std::string(1, byte);
  EXPECT_EQ(read(text).calls, (Calls{save("b\r\nc"), save("")}));
  EXPECT_EQ(read(joined(write({save("\r\nb\r")}))).calls, Calls{save("\r\nb\r")});
}

using JsonCalls = DamagedCalls;
INSTANTIATE_TEST_SUITE_P(Dialect, JsonCalls, testing::Values("json"));

TEST_P(JsonCalls, AreRepairedOnlyIfNoArgumentIsInDoubt) {
  const auto calls_in = [this](const std::string& body) { return read("<tool_call>" + body + "</tool_call>").calls; };
  EXPECT_EQ(calls_in("{\"name\": \"run\", \"line\": \"a\nb\"}"), (Calls{{"run", R"({"line":"a\nb"})"}}));
  EXPECT_EQ(calls_in(R"({"name": "f", "arguments": {"n": 123456789012345678901}})"),
            (Calls{{"f", R"({"n":123456789012345678901})"}}));
  for (const char* body :
       {R"({"name": "save", "arguments": {"file": "a", "body": "b", "file": "c"}})",
        R"({"name": "save", "arguments": {"file": "a", "body": "b"}, "mode": "c"})",
        R"({"name": "save", "arguments": {"file": "a", "body": "b"}} c"}})",
        R"({"name": "save", "parameters": {"file": "a"}})",
        R"({"name": "run", "arguments": {"line": "a " <tool_call>{"name": "run"}</tool_call> b"}})"}) {
    EXPECT_EQ(calls_in(body), Calls()) << body;
  }
}

}  // namespace
}  // namespace tf::host
