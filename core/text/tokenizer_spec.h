#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tf::core {

struct Token {
  std::string bytes;      // empty for an id that the file skips
  bool ordinary = false;  // BPE may yield it
  bool special = false;
  bool control = false;
};

struct Merge {
  int32_t left = 0;
  int32_t right = 0;
  int32_t result = 0;
};

struct AddedToken {
  int32_t id = 0;
  std::string content;
  bool control = false;
  bool single_word = false;  // only where no word character touches it
  bool lstrip = false;       // swallows the white space before it
  bool rstrip = false;       // and after it
  bool normalized = false;   // looked for after normalization
};

struct NormalForm {
  bool compatibility = false;  // the K of NFKC
  bool composed = false;       // its C
};

// One step of pre-tokenization: it cuts each piece into the pattern's matches and the gaps between them.
struct SplitRule {
  std::string pattern;  // in Oniguruma's syntax; empty cuts nothing
  bool literal = false;
  bool keep_matches = true;
  bool keep_gaps = true;
  bool prefix_space = false;  // first gives a space to each piece that starts without one
};

// What a tokenizer.json says, checked, with tokens as the bytes they stand for.
struct TokenizerSpec {
  std::vector<Token> tokens;  // by id
  std::vector<Merge> merges;  // most urgent first
  bool ignore_merges = false;
  bool drops_unknown_bytes = true;
  std::vector<AddedToken> added_tokens;
  std::vector<NormalForm> normal_forms;
  std::vector<SplitRule> split_rules;
  std::vector<int32_t> prefix_ids;
  std::vector<int32_t> suffix_ids;
};

// Throws InputError naming the part that is malformed or not supported.
TokenizerSpec read_tokenizer_spec(std::string_view tokenizer_json);

}  // namespace tf::core
