// build: core/text/grammar/*.cpp core/text/utf8.cpp tests/fuzz/support/boost_json.cpp -lfmt -lutf8proc
#include "core/text/grammar/schema.h"

#include <boost/json/parse.hpp>

#include "core/text/grammar/position.h"
#include "core/text/grammar/vocabulary.h"
#include "tests/fuzz/fuzz.h"

namespace {

using namespace tf::core::grammar;

// Token i is byte i.
std::vector<std::string> make_tokens() {
  std::vector<std::string> tokens;
  for (int byte = 0; byte < 256; ++byte) tokens.emplace_back(1, static_cast<char>(byte));
  tokens.insert(tokens.end(),
                {"{\"", "\":", "\",\"", "\"}", "}]", "[]", "ab", "a\"", "é", "😀", "\\n", "10", "true", "\n  "});
  return tokens;
}

}  // namespace

// A schema, and on the next line the choices of a walk through its masks. No mask may be wrong or lead nowhere, and
// what may end is JSON.
void fuzz(std::string_view input) {
  static const Vocabulary kVocabulary(make_tokens());
  const size_t line_end = std::min(input.find('\n'), input.size());
  boost::system::error_code error;
  const boost::json::value schema = boost::json::parse(input.substr(0, line_end), error);
  if (error) return;
  const Grammar grammar = compile_schema(schema);
  Position position(grammar);
  Vocabulary::Memory memory;
  std::string text;
  for (const char choice : input.substr(line_end, 64)) {
    const tf::core::TokenMask mask = kVocabulary.allowed(position, memory);
    std::vector<std::string_view> allowed;
    for (int32_t token = 0; token < static_cast<int32_t>(kVocabulary.size()); ++token) {
      const bool is_allowed = (mask[token / 32] >> token % 32 & 1) != 0;
      require(is_allowed == Position(position).push(kVocabulary.bytes(token)));
      if (is_allowed) allowed.push_back(kVocabulary.bytes(token));
    }
    if (position.may_end()) {
      boost::json::parse_options options;
      options.max_depth = kMaxDepth;
      boost::json::parse(text, error, {}, options);
      require(!error);
    }
    require(!allowed.empty() || position.may_end());
    if (allowed.empty()) return;
    const std::string_view token = allowed[static_cast<uint8_t>(choice) % allowed.size()];
    position.push(token);
    text += token;
  }
}
