// build: core/text/*.cpp tests/fuzz/support/boost_json.cpp -lpcre2-8 -lutf8proc -lfmt
#include "core/text/tokenizer.h"

#include <algorithm>
#include <fstream>
#include <iterator>

#include "core/text/normalizer.h"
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

Tokenizer read(const char* path) {
  std::ifstream file(path);
  return Tokenizer(std::string(std::istreambuf_iterator<char>(file), {}));
}

void round_trip(const Tokenizer& tokenizer, std::string_view text, std::string_view expected) {
  const std::vector<int32_t> users = tokenizer.encode(MarkedText{std::string(text), {{0, text.size()}}});
  require(tokenizer.decode(users) == expected && streamed(tokenizer, users) == expected);
  require(std::none_of(users.begin(), users.end(), [&](int32_t id) { return tokenizer.is_control(id); }));
}

void try_text(std::string_view text) {
  static const Tokenizer kBundled = read("models/demo/tokenizer.json");
  static const Tokenizer kMarked = read("tests/fuzz/tokenizer.seeds/marked");
  require(kBundled.decode(kBundled.encode(text)) == text);
  round_trip(kBundled, text, text);
  require_utf8(kMarked.decode(kMarked.encode(text)));
  round_trip(kMarked, text, replace_all(text, {"\u2581", " "}));
}

void try_file(std::string_view json) {
  const Tokenizer tokenizer(json);
  std::vector<int32_t> ids = tokenizer.encode("<s> Hello, wo\xCC\x88rld 123 abab\n\n</s>😀", Framing::kPostProcessor);
  std::reverse(ids.begin(), ids.end());
  require_utf8(tokenizer.decode(ids));
  require(streamed(tokenizer, ids) == tokenizer.decode(ids));
}

}  // namespace

// The input is a tokenizer.json, or else a text for one of each kind.
void fuzz(std::string_view input) { input.starts_with('{') ? try_file(input) : try_text(input); }
