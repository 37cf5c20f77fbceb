// build: core/text/*.cpp tests/fuzz/support/boost_json.cpp -lpcre2-8 -lutf8proc -lfmt
#include "core/text/tokenizer.h"

#include <algorithm>
#include <fstream>
#include <iterator>

#include "core/text/utf8.h"
#include "tests/fuzz/fuzz.h"

namespace {

using namespace tf::core;

std::string streamed(const Tokenizer& tokenizer, const std::vector<int32_t>& ids) {
  StreamDecoder decoder(tokenizer);
  std::string text;
  for (const int32_t id : ids) text += decoder.push(id);
  return text + decoder.finish();
}

void try_text(std::string_view text) {
  static const Tokenizer kBundled = [] {
    std::ifstream file("models/demo/tokenizer.json");
    return Tokenizer(std::string(std::istreambuf_iterator<char>(file), {}));
  }();
  const std::vector<int32_t> ids = kBundled.encode(text);
  require(kBundled.decode(ids) == text && streamed(kBundled, ids) == text);
  if (text.empty()) return;
  const std::vector<int32_t> users = kBundled.encode(MarkedText{std::string(text), {{0, text.size()}}});
  require(kBundled.decode(users) == text);
  require(std::none_of(users.begin(), users.end(), [](int32_t id) { return kBundled.is_control(id); }));
}

void try_file(std::string_view json) {
  const Tokenizer tokenizer(json);
  std::vector<int32_t> ids = tokenizer.encode("<s> Hello, wo\xCC\x88rld 123 abab\n\n</s>😀", Framing::kPostProcessor);
  std::reverse(ids.begin(), ids.end());
  require_utf8(tokenizer.decode(ids));
  require(streamed(tokenizer, ids) == tokenizer.decode(ids));
}

}  // namespace

// The input is a tokenizer.json, or else a text for the bundled model's.
void fuzz(std::string_view input) { input.starts_with('{') ? try_file(input) : try_text(input); }
