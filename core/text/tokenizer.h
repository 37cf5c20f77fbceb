#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/marked_text.h"

namespace tf::core {

enum class Framing : uint8_t {
  kNone,
  kPostProcessor,  // with its tokens, such as BOS, around the text: transformers' add_special_tokens
  kAfterToken,     // the rest of a text, from behind an added token; some tokenizers give only a text's start a space
};

// Whether decoding spells out the tokens flagged special: transformers' skip_special_tokens.
enum class SpecialTokens : uint8_t { kKeep, kSkip };

// Is told, every few tokens, how many there are so far. It may throw, to give up on the text.
using TokenWatch = std::function<void(size_t tokens)>;

// A BPE tokenizer: byte-level, or over characters with a mark for spaces and byte fallback, as SentencePiece's is.
// It is immutable, so any thread may call it, and copies share their tables.
// Invalid UTF-8 and ids outside [0, vocab_size()) throw InputError.
class Tokenizer {
 public:
  // From the text of a tokenizer.json. Throws InputError naming what is malformed or not supported.
  explicit Tokenizer(std::string_view tokenizer_json);

  // Every added token that the text spells becomes its id.
  std::vector<int32_t> encode(std::string_view text, Framing framing = Framing::kNone,
                              const TokenWatch& watch = {}) const;
  // The same, except that a control token with any byte in a user span stays ordinary text.
  std::vector<int32_t> encode(const MarkedText& text, Framing framing = Framing::kNone,
                              const TokenWatch& watch = {}) const;

  // Always valid UTF-8: bytes that form no character become U+FFFD. The ids are taken for a whole text, so a space
  // that encoding puts before one is left out.
  std::string decode(std::span<const int32_t> ids, SpecialTokens special = SpecialTokens::kKeep) const;

  // One past the highest id. A model's head may be padded to more rows than this.
  int32_t vocab_size() const;
  // May be part of a character. Lives as long as the tokenizer.
  std::string_view token_bytes(int32_t id) const;
  // The one token that stands for exactly these bytes, such as "</think>" or "\n".
  std::optional<int32_t> find_token(std::string_view bytes) const;
  // Flagged special in tokenizer.json.
  bool is_special(int32_t id) const;
  // An added token that is special or looks like markup, as "<think>" does. The other added tokens, plain words and
  // runs of white space, are vocabulary that users may spell; so is a token that is a byte's only spelling.
  bool is_control(int32_t id) const;

 private:
  friend class StreamDecoder;
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

// Decodes a reply token by token. Each piece is valid UTF-8, and the pieces joined equal Tokenizer::decode.
class StreamDecoder {
 public:
  explicit StreamDecoder(Tokenizer tokenizer, SpecialTokens special = SpecialTokens::kKeep);

  // The text that this token completes; empty while a character is unfinished.
  std::string push(int32_t id);
  // U+FFFD if the stream ends inside a character, otherwise empty. The decoder can then be used again.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  SpecialTokens special_;
  std::string unfinished_;
  bool has_begun_ = false;
};

}  // namespace tf::core
