#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tf::core {

struct Token {
  std::string bytes;      // what it decodes to; empty for an id that the file skips
  bool ordinary = false;  // merging may yield it
  bool special = false;
  bool control = false;
  bool fallback = false;    // a "<0x0A>", which spells one byte of a character that has no token
  std::string marked = {};  // with the mark in place of each space; empty if that changes nothing

  // As it stands in a word.
  std::string_view spelling() const { return marked.empty() ? bytes : marked; }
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

struct Substitution {
  std::string from;  // never empty
  std::string to;
};

// Goes before each stretch of text between added tokens.
struct Prefix {
  std::string text;
};

using NormalizerStep = std::variant<NormalForm, Substitution, Prefix>;

// One step of pre-tokenization: it cuts each piece at the pattern's matches.
struct SplitRule {
  enum class Matches : uint8_t { kIsolated, kRemoved, kAloneKept, kEndPieces, kStartPieces };
  enum class Prefixed : uint8_t { kNone, kFirstPiece, kEveryPiece };

  std::string pattern;  // in Oniguruma's syntax; empty cuts nothing
  bool literal = false;
  Matches matches = Matches::kIsolated;
  // Before the cuts, this takes the place of each space, and is given to the `prefixed` pieces that start without it.
  std::string space = " ";
  Prefixed prefixed = Prefixed::kNone;
};

// What a tokenizer.json says, checked, with tokens as the bytes they stand for.
struct TokenizerSpec {
  std::vector<Token> tokens;  // by id
  std::vector<Merge> merges;  // most urgent first
  bool byte_level = true;     // merging starts from a word's bytes, and not from its characters
  bool ignore_merges = false;
  bool drops_unknown_bytes = true;
  std::vector<AddedToken> added_tokens;
  std::vector<NormalizerStep> normalizer;
  std::vector<SplitRule> split_rules;
  std::vector<int32_t> prefix_ids;
  std::vector<int32_t> suffix_ids;
  std::string space_mark;           // what the vocabulary has for a space, such as U+2581; may be empty
  bool strips_first_space = false;  // in decoding, since encoding adds it
};

// Throws InputError naming the part that is malformed or not supported.
TokenizerSpec read_tokenizer_spec(std::string_view tokenizer_json);

}  // namespace tf::core
