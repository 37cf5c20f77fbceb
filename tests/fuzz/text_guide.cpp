// build: core/text/grammar/*.cpp core/text/utf8.cpp tests/fuzz/support/boost_json.cpp -lfmt -lutf8proc
#include "core/text/grammar/text_guide.h"

#include "core/text/grammar/pattern.h"
#include "core/util/ascii.h"
#include "tests/fuzz/fuzz.h"

namespace {

using namespace tf::core::grammar;

constexpr int32_t kEnd = 0;

std::shared_ptr<const Vocabulary> make_vocabulary() {
  std::vector<std::string> tokens = {"", "ab", "a\"", "é", "😀", "\\n", "10", "\n  ", "a\xC3"};
  for (int byte = 0; byte < 256; ++byte) tokens.emplace_back(1, static_cast<char>(byte));
  return std::make_shared<const Vocabulary>(std::move(tokens));
}

}  // namespace

// A regex, and on the next line the choices of a walk through its masks. No mask may lead nowhere, and what may end is
// UTF-8 that matches.
void fuzz(std::string_view input) {
  static const std::shared_ptr<const Vocabulary> kVocabulary = make_vocabulary();
  const Text rule = compile_regex(tf::core::take_until(input, '\n'));
  std::shared_ptr<const tf::core::Guide> guide = text_guide(rule, kVocabulary, {kEnd});
  std::string text;
  for (const char choice : input.substr(0, 64)) {
    const auto mask = guide->allowed();
    std::vector<int32_t> allowed;
    for (int32_t token = 0; token < static_cast<int32_t>(kVocabulary->size()); ++token) {
      if (((*mask)[token / 32] >> token % 32 & 1) != 0) allowed.push_back(token);
    }
    try {
      require(allowed.front() != kEnd || rule.automaton->distance(rule.automaton->read(characters_of(text))) == 0);
    } catch (const tf::core::InputError&) {
      require(false);
    }
    const int32_t token = allowed[static_cast<uint8_t>(choice) % allowed.size()];
    if (token == kEnd) return;
    guide = guide->after(token);
    text += kVocabulary->bytes(token);
  }
}
