#include "core/text/tokenizer.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "core/text/added_tokens.h"
#include "core/text/bpe.h"
#include "core/text/normalizer.h"
#include "core/text/pre_tokenizer.h"
#include "core/text/tokenizer_spec.h"
#include "core/text/utf8.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

// One flag a byte. A character belongs to the user if any of its bytes does.
std::string flag_user_bytes(const MarkedText& marked) {
  const std::string& text = marked.text;
  std::string flags(text.size(), 0);
  for (auto [begin, end] : marked.user_spans) {
    if (begin > end || end > text.size()) throw std::out_of_range("a user span lies outside its text");
    if (begin == end) continue;
    while (is_continuation_byte(text[begin])) --begin;
    while (end < text.size() && is_continuation_byte(text[end])) ++end;
    std::fill_n(&flags[begin], end - begin, 1);
  }
  return flags;
}

// Appends the ids of the added tokens in `source`, and has `encode_between` append those of the text around them.
template <typename Encode>
void encode_around(const AddedTokens& tokens, SourcedText source, std::vector<int32_t>& ids, Encode encode_between) {
  size_t done = 0;
  for (const AddedTokens::Match& match : tokens.find(source)) {
    encode_between(source.slice(done, match.begin));
    ids.push_back(match.id);
    done = match.end;
  }
  encode_between(source.slice(done, source.text.size()));
}

}  // namespace

// The stages, in order: added tokens, normalization, normalized added tokens, words, merges.
struct Tokenizer::Parts {
  explicit Parts(std::string_view tokenizer_json)
      : spec(read_tokenizer_spec(tokenizer_json)), pre_tokenizer(spec.split_rules), bpe(spec) {
    for (AddedToken token : spec.added_tokens) {
      added_ids.emplace(token.content, token.id);
      if (token.normalized) token.content = normalize(token.content, spec.normalizer);
      AddedTokens& stage = token.normalized ? normalized_tokens : raw_tokens;
      stage.add(std::move(token));
    }
  }

  std::vector<int32_t> encode(SourcedText source, Framing framing, const TokenWatch& watch) const {
    std::vector<int32_t> ids;
    if (framing == Framing::kPostProcessor) ids = spec.prefix_ids;
    bool is_first = framing != Framing::kAfterToken;
    encode_around(raw_tokens, source, ids, [&](SourcedText between) {
      if (watch) watch(ids.size());
      normalize_and_encode(between, std::exchange(is_first, false), ids, watch);
    });
    if (framing == Framing::kPostProcessor) ids.insert(ids.end(), spec.suffix_ids.begin(), spec.suffix_ids.end());
    return ids;
  }

  // Each side of a user span's edge is normalized apart, so that every resulting byte has one source.
  void normalize_and_encode(SourcedText source, bool is_first, std::vector<int32_t>& ids,
                            const TokenWatch& watch) const {
    std::string text;
    std::string from_user;
    for (size_t begin = 0; begin < source.text.size();) {
      const char flag = source.from_user[begin];
      const size_t end = std::min(source.from_user.find_first_not_of(flag, begin), source.text.size());
      text += normalize(source.text.substr(begin, end - begin), spec.normalizer, begin == 0);
      from_user.resize(text.size(), flag);
      begin = end;
    }
    encode_around(normalized_tokens, {text, from_user}, ids, [&](SourcedText between) {
      pre_tokenizer.for_each_word(between.text, std::exchange(is_first, false),
                                  [&](std::string_view word) { bpe.encode(word, ids, watch); });
    });
  }

  const Token& token(int32_t id) const {
    if (id < 0 || id >= std::ssize(spec.tokens)) {
      throw InputError("the token id " + std::to_string(id) + " is out of range: the vocabulary has " +
                       std::to_string(spec.tokens.size()) + " tokens");
    }
    return spec.tokens[id];
  }

  TokenizerSpec spec;
  AddedTokens raw_tokens;
  AddedTokens normalized_tokens;
  std::map<std::string, int32_t, std::less<>> added_ids;
  PreTokenizer pre_tokenizer;
  Bpe bpe;
};

Tokenizer::Tokenizer(std::string_view tokenizer_json) {
  try {
    parts_ = std::make_shared<const Parts>(tokenizer_json);
  } catch (const InputError& error) {
    throw InputError(std::string("tokenizer.json: ") + error.what());
  }
}

std::vector<int32_t> Tokenizer::encode(std::string_view text, Framing framing, const TokenWatch& watch) const {
  require_utf8(text);
  return parts_->encode({text, std::string(text.size(), 0)}, framing, watch);
}

std::vector<int32_t> Tokenizer::encode(const MarkedText& text, Framing framing, const TokenWatch& watch) const {
  require_utf8(text.text);
  return parts_->encode({text.text, flag_user_bytes(text)}, framing, watch);
}

std::string Tokenizer::decode(std::span<const int32_t> ids, SpecialTokens special) const {
  StreamDecoder decoder(*this, special);
  std::string text;
  for (const int32_t id : ids) text += decoder.push(id);
  return text + decoder.finish();
}

int32_t Tokenizer::vocab_size() const { return static_cast<int32_t>(parts_->spec.tokens.size()); }

std::string_view Tokenizer::token_bytes(int32_t id) const { return parts_->token(id).bytes; }

std::optional<int32_t> Tokenizer::find_token(std::string_view bytes) const {
  const auto added = parts_->added_ids.find(bytes);
  if (added != parts_->added_ids.end()) return added->second;
  const std::string& mark = parts_->spec.space_mark;
  return parts_->bpe.find_token(mark.empty() ? std::string(bytes) : replace_all(bytes, {" ", mark}));
}

bool Tokenizer::is_special(int32_t id) const { return parts_->token(id).special; }

bool Tokenizer::is_control(int32_t id) const { return parts_->token(id).control; }

StreamDecoder::StreamDecoder(Tokenizer tokenizer, SpecialTokens special)
    : tokenizer_(std::move(tokenizer)), special_(special) {}

std::string StreamDecoder::push(int32_t id) {
  if (special_ == SpecialTokens::kSkip && tokenizer_.is_special(id)) return {};
  std::string_view bytes = tokenizer_.token_bytes(id);
  const bool is_first = !bytes.empty() && !std::exchange(has_begun_, true);
  if (is_first && tokenizer_.parts_->spec.strips_first_space && bytes.starts_with(' ')) bytes.remove_prefix(1);
  unfinished_ += bytes;
  std::string text;
  unfinished_.erase(0, unfinished_.size() - append_repaired_utf8(unfinished_, text).size());
  return text;
}

std::string StreamDecoder::finish() {
  has_begun_ = false;
  return std::string(std::exchange(unfinished_, {}).empty() ? "" : kReplacementCharacter);
}

}  // namespace tf::core
