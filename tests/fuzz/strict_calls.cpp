// build: core/text/grammar/*.cpp core/text/utf8.cpp tests/fuzz/support/boost_json.cpp -lfmt -lutf8proc
// build: host/generation/tools/*.cpp
#include <boost/json/value.hpp>

#include "core/text/grammar/masks.h"
#include "core/util/ascii.h"
#include "host/generation/tools/call_position.h"
#include "tests/fuzz/fuzz.h"

namespace {

using namespace tf;
using namespace tf::host;
namespace json = boost::json;

constexpr int32_t kEnd = 0;

std::vector<std::string> make_tokens() {
  std::vector<std::string> tokens = {"",
                                     "\n<function=f>\n",
                                     "<parameter=",
                                     ">\n",
                                     "\n</parameter>\n",
                                     "</function>\n",
                                     "</",
                                     "parameter",
                                     "a<",
                                     "True",
                                     "\n</parameter>\n<",
                                     "é",
                                     "\"}",
                                     "\n\n"};
  for (int byte = 0; byte < 256; ++byte) tokens.emplace_back(1, static_cast<char>(byte));
  return tokens;
}

}  // namespace

// A tool's schema, and on the next line the choices of a walk through its masks, in the dialect that the first picks.
// No mask may allow too much or lead nowhere, and what may end is a call.
void fuzz(std::string_view input) {
  static const auto kVocabulary = std::make_shared<const core::grammar::Vocabulary>(make_tokens());
  const std::optional<json::value> schema = parse_models_json(core::take_until(input, '\n'));
  if (!schema || !schema->is_object() || input.empty()) return;
  json::array tools;
  tools.emplace_back(json::object{{"function", json::object{{"name", "f"}, {"parameters", *schema}}}});
  const StrictTools strict(*find_call_dialect(input[0] % 4 == 0 ? "json" : "xml"), tools, {"f"});
  core::grammar::Masks masks(kVocabulary, {kEnd});
  CallPosition position(strict);
  std::string body;
  for (const char choice : input.substr(1, 96)) {
    const auto mask = masks.at(position);
    std::vector<int32_t> allowed;
    for (int32_t token = 0; token < static_cast<int32_t>(kVocabulary->size()); ++token) {
      if (((*mask)[token / 32] >> token % 32 & 1) != 0) allowed.push_back(token);
    }
    const int32_t token = allowed[static_cast<uint8_t>(choice) % allowed.size()];
    if (token == kEnd) {
      const std::optional<ToolCall> call = strict.parse({body}, Signatures(tools));
      require(call && parse_arguments(*call).is_object());
      core::grammar::Position valid(*strict.tools()[0].arguments);
      return require(valid.push(call->arguments) && valid.may_end());
    }
    position = masks.after(position, token);
    body += kVocabulary->bytes(token);
  }
}
