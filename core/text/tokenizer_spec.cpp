#include "core/text/tokenizer_spec.h"

#include <algorithm>
#include <array>
#include <boost/json.hpp>
#include <charconv>
#include <optional>

#include "core/text/normalizer.h"
#include "core/text/utf8.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

namespace json = boost::json;

// Far above any published vocabulary; keeps one wrong id from allocating gigabytes.
constexpr int64_t kMaxTokenId = 1 << 22;

constexpr std::string_view kByteLevelPattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

[[noreturn]] void refuse(const std::string& cause) { throw InputError(cause); }

std::string quote(std::string_view text) { return "'" + std::string(text) + "'"; }

// Null for a key that is absent or null.
const json::value* find(const json::value& parent, std::string_view key) {
  const json::value* value = parent.is_object() ? parent.get_object().if_contains(key) : nullptr;
  return value != nullptr && !value->is_null() ? value : nullptr;
}

const json::value& require(const json::value& parent, std::string_view key, json::kind kind) {
  const json::value* value = find(parent, key);
  if (value == nullptr) refuse(quote(key) + " is missing");
  if (value->kind() != kind) refuse(quote(key) + " must be of type " + std::string(json::to_string(kind)));
  return *value;
}

std::string_view text_at(const json::value& parent, std::string_view key) {
  return require(parent, key, json::kind::string).get_string();
}

const json::array& list_at(const json::value& parent, std::string_view key) {
  return require(parent, key, json::kind::array).get_array();
}

bool flag_at(const json::value& parent, std::string_view key, bool absent = false) {
  return find(parent, key) == nullptr ? absent : require(parent, key, json::kind::bool_).get_bool();
}

int32_t to_id(const json::value& id, std::string_view token) {
  if (!id.is_int64() || id.get_int64() < 0 || id.get_int64() > kMaxTokenId) {
    refuse("the id of " + quote(token) + " must be a whole number from 0 to " + std::to_string(kMaxTokenId));
  }
  return static_cast<int32_t>(id.get_int64());
}

Token& token_at(TokenizerSpec& spec, int32_t id) {
  if (static_cast<size_t>(id) >= spec.tokens.size()) spec.tokens.resize(static_cast<size_t>(id) + 1);
  return spec.tokens[id];
}

// The file spells a printable Latin-1 byte as itself, and the other bytes, in order, as U+0100 and up.
constexpr auto kByteOfCharacter = [] {
  std::array<int16_t, 324> bytes{};
  bytes.fill(-1);
  size_t next = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[printable ? byte : next++] = byte;
  }
  return bytes;
}();

std::optional<std::string> spelled_bytes(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Character character = first_character(spelling);
    if (character.code >= kByteOfCharacter.size() || kByteOfCharacter[character.code] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteOfCharacter[character.code]);
    spelling.remove_prefix(character.size);
  }
  return bytes;
}

// Of a token such as "<0x0A>".
std::optional<char> fallback_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) return std::nullopt;
  return static_cast<char>(byte);
}

std::string unmarked(std::string_view text, const TokenizerSpec& spec) {
  return spec.space_mark.empty() ? std::string(text) : replace_all(text, {spec.space_mark, " "});
}

Token read_token(std::string_view spelling, const TokenizerSpec& spec, bool byte_fallback) {
  if (spec.byte_level) {
    const std::optional<std::string> bytes = spelled_bytes(spelling);
    return {.bytes = bytes.value_or(std::string(spelling)), .ordinary = bytes.has_value() && !bytes->empty()};
  }
  if (const std::optional<char> byte = byte_fallback ? fallback_byte(spelling) : std::nullopt) {
    return {.bytes = std::string(1, *byte), .fallback = true};
  }
  Token token{.bytes = unmarked(spelling, spec), .ordinary = !spelling.empty()};
  if (token.bytes != spelling) token.marked = spelling;
  return token;
}

Merge read_merge(const json::value& merge, const json::object& vocabulary) {
  std::string_view left;
  std::string_view right;
  if (const json::string* text = merge.if_string(); text != nullptr && text->find(' ') != json::string::npos) {
    left = text->subview(0, text->find(' '));
    right = text->subview(left.size() + 1);
  } else if (const json::array* pair = merge.if_array();
             pair != nullptr && pair->size() == 2 && pair->front().is_string() && pair->back().is_string()) {
    left = pair->front().get_string();
    right = pair->back().get_string();
  } else {
    refuse("the merge " + json::serialize(merge) + " is not a pair of tokens");
  }
  const auto id_of = [&](std::string_view token) {
    const json::value* id = vocabulary.if_contains(token);
    if (id == nullptr) {
      refuse("the merge " + json::serialize(merge) + " needs " + quote(token) + ", which is not in the vocabulary");
    }
    return to_id(*id, token);
  };
  return {id_of(left), id_of(right), id_of(std::string(left).append(right))};
}

void check_model(const json::value& model) {
  if (find(model, "type") != nullptr && text_at(model, "type") != "BPE") {
    refuse("the model " + quote(text_at(model, "type")) + " is not supported, only BPE");
  }
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const json::value* value = find(model, key);
    if (value != nullptr && *value != "" && *value != 0 && *value != 0.0) refuse(quote(key) + " is not supported");
  }
}

void read_model(const json::value& model, TokenizerSpec& spec) {
  spec.ignore_merges = flag_at(model, "ignore_merges");
  const bool byte_fallback = flag_at(model, "byte_fallback");
  spec.drops_unknown_bytes = find(model, "unk_token") == nullptr && !byte_fallback;

  const json::object& vocabulary = require(model, "vocab", json::kind::object).get_object();
  spec.tokens.reserve(vocabulary.size());
  for (const json::key_value_pair& entry : vocabulary) {
    Token& token = token_at(spec, to_id(entry.value(), entry.key()));
    if (!token.bytes.empty()) refuse("two tokens have the id " + json::serialize(entry.value()));
    token = read_token(entry.key(), spec, byte_fallback);
  }
  for (const json::value& merge : list_at(model, "merges")) spec.merges.push_back(read_merge(merge, vocabulary));
}

bool is_words_or_space(std::string_view text) {
  while (!text.empty()) {
    const Character character = first_character(text);
    if (!is_word_character(character.code) && !is_white_space(character.code)) return false;
    text.remove_prefix(character.size);
  }
  return true;
}

void read_added_token(const json::value& entry, TokenizerSpec& spec) {
  AddedToken added;
  added.content = text_at(entry, "content");
  if (added.content.empty()) return;
  added.id = to_id(require(entry, "id", json::kind::int64), added.content);

  Token& token = token_at(spec, added.id);
  const bool special = flag_at(entry, "special");
  // A fallback token stays its byte, though no user may spell its name.
  if (!token.fallback) {
    const std::string text = unmarked(added.content, spec);
    const bool spells_a_byte = token.ordinary && token.bytes.size() == 1;
    token.special = special;
    token.control = !spells_a_byte && (special || !is_words_or_space(text));
    token.ordinary = token.ordinary && !token.control;
    if (!token.ordinary) token.bytes = text;
  }

  added.control = token.control || token.fallback;
  added.single_word = flag_at(entry, "single_word");
  added.lstrip = flag_at(entry, "lstrip");
  added.rstrip = flag_at(entry, "rstrip");
  added.normalized = flag_at(entry, "normalized", !special);
  spec.added_tokens.push_back(std::move(added));
}

// The steps of a stage in order, with nested sequences opened. `key` is what a sequence calls its list.
std::vector<const json::value*> steps_of(const json::value* stage, std::string_view key) {
  if (stage == nullptr) return {};
  if (text_at(*stage, "type") != "Sequence") return {stage};
  std::vector<const json::value*> steps;
  for (const json::value& child : list_at(*stage, key)) {
    std::ranges::copy(steps_of(&child, key), std::back_inserter(steps));
  }
  return steps;
}

Substitution read_substitution(const json::value& step) {
  const json::value& pattern = require(step, "pattern", json::kind::object);
  if (find(pattern, "String") == nullptr || text_at(pattern, "String").empty()) {
    refuse("'Replace' is supported only with a 'String' pattern that is not empty");
  }
  return {std::string(text_at(pattern, "String")), std::string(text_at(step, "content"))};
}

NormalizerStep read_normalizer(const json::value& step) {
  const std::string_view type = text_at(step, "type");
  if (type == "Replace") return read_substitution(step);
  if (type == "Prepend") return Prefix{std::string(text_at(step, "prepend"))};
  if (type != "NFC" && type != "NFD" && type != "NFKC" && type != "NFKD") {
    refuse("the normalizer " + quote(type) + " is not supported");
  }
  return NormalForm{.compatibility = type[2] == 'K', .composed = type.back() == 'C'};
}

// Substitutions that feed each other would make a text grow exponentially.
void check_growth(const TokenizerSpec& spec) {
  constexpr size_t kMaxGrowth = 64;
  size_t growth = 1;
  for (const NormalizerStep& step : spec.normalizer) {
    const auto* replacement = std::get_if<Substitution>(&step);
    if (replacement == nullptr) continue;
    growth *= std::max<size_t>(1, (replacement->to.size() + replacement->from.size() - 1) / replacement->from.size());
    if (growth > kMaxGrowth) refuse("the normalizer could make a text more than 64 times as long");
  }
}

SplitRule read_split(const json::value& step) {
  using Matches = SplitRule::Matches;
  SplitRule rule;
  const json::value& pattern = require(step, "pattern", json::kind::object);
  rule.literal = find(pattern, "String") != nullptr;
  rule.pattern = text_at(pattern, rule.literal ? "String" : "Regex");
  if (rule.pattern.empty()) refuse("an empty Split pattern is not supported");
  const std::string_view behavior = text_at(step, "behavior");
  const bool invert = flag_at(step, "invert");
  if (behavior == "Removed") {
    rule.matches = invert ? Matches::kAloneKept : Matches::kRemoved;
  } else if (behavior == "MergedWithPrevious" || behavior == "MergedWithNext") {
    rule.matches = (behavior == "MergedWithNext") != invert ? Matches::kStartPieces : Matches::kEndPieces;
  } else if (behavior != "Isolated") {
    refuse("the Split behavior " + quote(behavior) + " is not supported");
  }
  return rule;
}

// The pre-tokenizer and the decoder of this name have the same fields.
SplitRule read_metaspace(const json::value& step) {
  using Prefixed = SplitRule::Prefixed;
  const std::string mark(text_at(step, "replacement"));
  if (mark.empty() || first_character(mark).size != mark.size()) refuse("'replacement' must be one character");
  const std::string_view scheme = find(step, "prepend_scheme") != nullptr ? text_at(step, "prepend_scheme") : "always";
  if (scheme != "always" && scheme != "first" && scheme != "never") {
    refuse("the prepend_scheme " + quote(scheme) + " is not supported");
  }
  SplitRule rule{flag_at(step, "split", true) ? mark : "", true, SplitRule::Matches::kStartPieces, mark};
  if (scheme != "never" && flag_at(step, "add_prefix_space", true)) {
    rule.prefixed = scheme == "first" ? Prefixed::kFirstPiece : Prefixed::kEveryPiece;
  }
  return rule;
}

void read_pre_tokenizer(const json::value& step, TokenizerSpec& spec) {
  const std::string_view type = text_at(step, "type");
  if (spec.byte_level) refuse("the pre-tokenizer " + quote(type) + " is not supported after ByteLevel");
  SplitRule& rule = spec.split_rules.emplace_back();
  if (type == "Split") {
    rule = read_split(step);
  } else if (type == "Metaspace") {
    rule = read_metaspace(step);
  } else if (type == "Digits") {
    rule.pattern = flag_at(step, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)";
  } else if (type == "ByteLevel") {
    spec.byte_level = true;
    if (flag_at(step, "use_regex", true)) rule.pattern = kByteLevelPattern;
    if (flag_at(step, "add_prefix_space")) rule.prefixed = SplitRule::Prefixed::kEveryPiece;
  } else {
    refuse("the pre-tokenizer " + quote(type) + " is not supported");
  }
}

// A reply is decoded token by token, so a step must not depend on what follows.
void read_decoders(const std::vector<const json::value*>& steps, TokenizerSpec& spec) {
  bool fused = false;
  for (const json::value* step : steps) {
    const std::string_view type = text_at(*step, "type");
    if ((type == "ByteLevel") != spec.byte_level) {
      refuse("the decoder " + quote(type) + " is not supported with" + (spec.byte_level ? " a" : " no") +
             " ByteLevel pre-tokenizer");
    }
    if (type == "Metaspace" && spec.space_mark.empty()) {
      const SplitRule rule = read_metaspace(*step);
      spec.space_mark = rule.space;
      spec.strips_first_space = rule.prefixed != SplitRule::Prefixed::kNone;
    } else if (type == "Replace" && spec.space_mark.empty() && text_at(*step, "content") == " ") {
      spec.space_mark = read_substitution(*step).from;
    } else if (type == "Strip" && fused && text_at(*step, "content") == " " &&
               require(*step, "start", json::kind::int64) == 1 && require(*step, "stop", json::kind::int64) == 0) {
      spec.strips_first_space = true;
    } else if (type == "Fuse") {
      fused = true;
    } else if (type != "ByteLevel" && type != "ByteFallback") {
      refuse("the decoder " + json::serialize(*step) + " is not supported");
    }
  }
  if (!spec.byte_level && steps.empty()) refuse("there is no ByteLevel pre-tokenizer, and no decoder either");
}

void read_post_processor(const json::value& step, TokenizerSpec& spec) {
  const std::string_view type = text_at(step, "type");
  if (type == "ByteLevel") return;  // it only moves offsets
  if (type != "TemplateProcessing") refuse("the post-processor " + quote(type) + " is not supported");

  std::vector<int32_t> prefix;
  bool after_text = false;
  for (const json::value& item : list_at(step, "single")) {
    if (find(item, "Sequence") != nullptr) {
      after_text = true;
      continue;
    }
    const std::string_view name = text_at(require(item, "SpecialToken", json::kind::object), "id");
    const json::value& named = require(require(step, "special_tokens", json::kind::object), name, json::kind::object);
    for (const json::value& value : list_at(named, "ids")) {
      const int32_t id = to_id(value, name);
      if (static_cast<size_t>(id) >= spec.tokens.size()) refuse("the id of " + quote(name) + " is past the vocabulary");
      (after_text ? spec.suffix_ids : prefix).push_back(id);
    }
  }
  spec.prefix_ids.insert(spec.prefix_ids.begin(), prefix.begin(), prefix.end());
}

}  // namespace

TokenizerSpec read_tokenizer_spec(std::string_view tokenizer_json) {
  json::monotonic_resource arena;
  boost::system::error_code error;
  const json::value root = json::parse(tokenizer_json, error, &arena);
  if (error) refuse("malformed JSON (" + error.message() + ")");

  const json::value& model = require(root, "model", json::kind::object);
  check_model(model);

  // These two stages say what the vocabulary's spellings mean.
  TokenizerSpec spec;
  spec.byte_level = false;
  for (const json::value* step : steps_of(find(root, "pre_tokenizer"), "pretokenizers"))
    read_pre_tokenizer(*step, spec);
  read_decoders(steps_of(find(root, "decoder"), "decoders"), spec);

  read_model(model, spec);
  if (find(root, "added_tokens") != nullptr) {
    for (const json::value& entry : list_at(root, "added_tokens")) read_added_token(entry, spec);
  }
  for (const json::value* step : steps_of(find(root, "normalizer"), "normalizers")) {
    spec.normalizer.push_back(read_normalizer(*step));
  }
  check_growth(spec);
  for (const json::value* step : steps_of(find(root, "post_processor"), "processors")) read_post_processor(*step, spec);
  return spec;
}

}  // namespace tf::core
