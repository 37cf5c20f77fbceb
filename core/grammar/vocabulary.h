#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/lanes/steering.h"

namespace tf::core::grammar {

class Position;
struct Reading;
struct Text;

inline void allow(TokenMask& mask, int32_t token) { mask[token / 32] |= 1U << token % 32; }
inline void bar(TokenMask& mask, int32_t token) { mask[token / 32] &= ~(1U << token % 32); }

// A model's tokens, arranged for finding those that may follow a position. It is immutable.
//
// Nearly all tokens are plain: whole characters, none of which ends a JSON string or needs an escape. Inside a string
// those are settled by their lengths or by its automaton alone, and only the others are read byte by byte.
class Vocabulary {
 public:
  // By id, for all of the model's ids. One that is no text, such as a control token, is empty and never allowed.
  explicit Vocabulary(std::vector<std::string> tokens);

  // For one grammar: the plain tokens that its automata have allowed before.
  using Memory = std::unordered_map<uint64_t, TokenMask>;

  TokenMask allowed(const Position& position, Memory& memory) const;
  TokenMask no_tokens() const { return plain_by_length_[0]; }
  std::string_view bytes(int32_t token) const { return tokens_[token]; }
  uint32_t size() const { return static_cast<uint32_t>(tokens_.size()); }
  uint32_t longest() const { return longest_; }  // in bytes

 private:
  // A trie, depth first.
  struct Node {
    uint32_t end;        // of its subtree
    int32_t token;       // that ends here, or -1
    char32_t character;  // that ends here, or 0; only among plain tokens
    uint16_t depth;      // from 1
    uint8_t byte;
  };
  using Trie = std::vector<Node>;

  Trie make_trie(std::vector<int32_t> ids, bool is_plain) const;
  void read_bytes(const Trie& trie, const Position& position, TokenMask& mask) const;
  const TokenMask& plain_tokens(const Text& text, const Reading& reading, Memory& memory) const;
  TokenMask read_plain(const Text& text, const Reading& reading) const;

  std::vector<std::string> tokens_;
  uint32_t longest_ = 0;
  Trie plain_;
  Trie others_;
  std::vector<TokenMask> plain_by_length_;  // those of up to so many characters
};

}  // namespace tf::core::grammar
