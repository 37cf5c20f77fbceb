// build: host/generation/tools/*.cpp host/generation/reply/held_calls.cpp host/generation/reply/prose.cpp
// build: host/generation/reply/reply_parser.cpp host/generation/reply/reply_scanner.cpp
// build: host/generation/reply/stop_strings.cpp core/text/*.cpp core/text/grammar/*.cpp
// build: tests/fuzz/support/boost_json.cpp -lpcre2-8 -lutf8proc -lfmt
//
// An input is a byte of options, a tool's schema on one line, and a reply.
#include <stdexcept>

#include "core/util/ascii.h"
#include "host/generation/tools/literals.h"
#include "tests/fuzz/fuzz.h"
#include "tests/host/generation/byte_tokenizer.h"

namespace {

using namespace tf;
using namespace tf::host;
namespace json = boost::json;

// The bytes 1 to 4 are the marks.
std::vector<int32_t> tokens_of(std::string_view text) {
  constexpr int32_t kMarkTokens[] = {kMarks.open, kMarks.close, kCallOpen, kCallClose};
  std::vector<int32_t> tokens;
  for (const unsigned char byte : text) tokens.push_back(byte >= 1 && byte <= 4 ? kMarkTokens[byte - 1] : byte);
  return tokens;
}

void check(std::string_view input) {
  static const core::Tokenizer tokenizer = byte_tokenizer();
  const char options = input.front();
  input.remove_prefix(1);
  json::object function{{"name", "f"},
                        {"parameters", parse_models_json(core::take_until(input, '\n')).value_or(nullptr)}};
  json::array tools;
  tools.emplace_back(json::object{{"function", function}});
  const CallSyntax syntax{find_call_dialect((options & 1) != 0 ? "json" : "xml"), kCallOpen, kCallClose,
                          std::make_shared<Signatures>(tools), (options & 2) != 0};
  const std::vector<int32_t> prompt = {(options & 4) != 0 ? kMarks.open : 'x'};
  const std::vector<std::string> stops((options & 8) != 0 ? 1 : 0, "stop");
  const std::vector<int32_t> tokens = tokens_of(input);

  const Reply reply = read_reply({tokenizer, kMarks, prompt, stops, syntax}, tokens, (options & 16) != 0);
  require(reply.reasoning_tokens <= tokens.size());
  require(!syntax.only_one || reply.calls.size() <= 1);
  for (const ToolCall& call : reply.calls) require(!call.name.empty() && parse_arguments(call).is_object());
  if (!reply.calls.empty()) return;
  require(stops.empty() || reply.content.find(stops[0]) == std::string::npos);
  // Where there is no call, nothing is lost.
  if (input.find_first_of("\1\2") != std::string_view::npos || (options & 12) != 0) return;
  require(reply.content == tokenizer.decode(tokens));
}

}  // namespace

void fuzz(std::string_view input) {
  try {
    if (!input.empty()) check(input);
  } catch (const core::InputError& error) {
    throw std::logic_error(error.what());  // no reply is refused
  }
}
