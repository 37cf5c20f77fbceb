#include "core/text/bpe.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>
#include <string>
#include <vector>

namespace tf::core {
namespace {

// Merges over "abc" in any order of rank, so that one merge often enables a more urgent one.
TokenizerSpec random_spec(std::mt19937& random) {
  TokenizerSpec spec;
  std::set<std::string> seen;
  for (const char* letter : {"a", "b", "c"}) spec.tokens.push_back({.bytes = letter, .ordinary = true});
  while (spec.merges.size() < 30) {
    const auto left = static_cast<int32_t>(random() % spec.tokens.size());
    const auto right = static_cast<int32_t>(random() % spec.tokens.size());
    const std::string bytes = spec.tokens[left].bytes + spec.tokens[right].bytes;
    if (bytes.size() > 5 || !seen.insert(bytes).second) continue;
    spec.merges.push_back({left, right, static_cast<int32_t>(spec.tokens.size())});
    spec.tokens.push_back({.bytes = bytes, .ordinary = true});
  }
  std::ranges::shuffle(spec.merges, random);
  return spec;
}

std::string random_word(std::mt19937& random, size_t size, unsigned letters) {
  std::string word(size, 'a');
  for (char& letter : word) letter = static_cast<char>('a' + random() % letters);
  return word;
}

// The definition, one merge at a time.
std::vector<int32_t> encode_slowly(const TokenizerSpec& spec, const std::string& word) {
  std::vector<int32_t> ids;
  for (const char letter : word) ids.push_back(letter - 'a');
  for (auto merge = spec.merges.begin(); merge != spec.merges.end();) {
    const auto pair = std::ranges::adjacent_find(
        ids, [&](int32_t left, int32_t right) { return left == merge->left && right == merge->right; });
    if (pair == ids.end()) {
      ++merge;
      continue;
    }
    *pair = merge->result;
    ids.erase(pair + 1);
    merge = spec.merges.begin();
  }
  return ids;
}

TEST(Bpe, EveryWindowGivesTheDefinitionsResult) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 600; ++trial) {
    const TokenizerSpec spec = random_spec(random);
    const std::string word = random_word(random, random() % 120, 1 + trial % 3);
    const std::vector<int32_t> expected = encode_slowly(spec, word);
    for (const size_t window : {1, 2, 3, 7, 32, 1024}) {
      std::vector<int32_t> ids;
      Bpe(spec, window).encode(word, ids);
      ASSERT_EQ(ids, expected) << word << " with a window of " << window;
    }
  }
}

// The same merges over characters of one, two and three bytes.
std::string widened(std::string_view letters) {
  std::string text;
  for (const char letter : letters) text += letter == 'a' ? "a" : letter == 'b' ? "\u00E9" : "\u20AC";
  return text;
}

TEST(Bpe, CharactersMergeAsBytesDoInEveryWindow) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 200; ++trial) {
    TokenizerSpec spec = random_spec(random);
    const std::string word = random_word(random, random() % 120, 3);
    const std::vector<int32_t> expected = encode_slowly(spec, word);
    spec.byte_level = false;
    for (Token& token : spec.tokens) token.marked = widened(token.bytes);
    for (const size_t window : {1, 2, 7, 1024}) {
      std::vector<int32_t> ids;
      Bpe(spec, window).encode(widened(word), ids);
      ASSERT_EQ(ids, expected) << word << " with a window of " << window;
    }
  }
}

TEST(Bpe, LeavesEarlierWordsAlone) {
  TokenizerSpec spec;
  spec.tokens = {{.bytes = "a", .ordinary = true}, {.bytes = "aa", .ordinary = true}};
  spec.merges = {{0, 0, 1}};
  std::vector<int32_t> ids = {0};
  Bpe(spec, 1).encode("aaa", ids);
  EXPECT_EQ(ids, (std::vector<int32_t>{0, 1, 0}));
}

TEST(Bpe, WorkIsLinearInAnUnbrokenMegabyte) {
  std::mt19937 random(2);
  for (const unsigned letters : {1, 2, 3}) {
    TokenizerSpec spec = random_spec(random);
    const std::string word = random_word(random, 1 << 20, letters);
    std::vector<int32_t> ids;
    const size_t work = Bpe(spec).encode(word, ids);
    EXPECT_GE(work, word.size());
    EXPECT_LT(work, 2 * word.size());

    spec.byte_level = false;
    for (Token& token : spec.tokens) token.marked = widened(token.bytes);
    EXPECT_EQ(Bpe(spec).encode(widened(word), ids), work);
  }
}

}  // namespace
}  // namespace tf::core
