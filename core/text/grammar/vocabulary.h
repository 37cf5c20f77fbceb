#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/text/grammar/position.h"
#include "core/text/guide.h"

namespace tf::core::grammar {

inline void allow(TokenMask& mask, int32_t token) { mask[token / 32] |= 1U << token % 32; }
inline void bar(TokenMask& mask, int32_t token) { mask[token / 32] &= ~(1U << token % 32); }
inline void allow_all(const TokenMask& from, TokenMask& to) {
  std::ranges::transform(from, to, to.begin(), std::bit_or());
}

// A model's tokens, arranged for finding those that may follow a position. It is immutable.
//
// Nearly all tokens are plain: whole characters, none of which ends a JSON string, needs an escape or is an angle
// bracket, which may end bare text. Inside a string those are settled by their lengths or by its automaton alone, and
// only the others are read byte by byte.
class Vocabulary {
 public:
  // By id, for all of the model's ids. One that is no text, such as a control token, is empty and never allowed.
  explicit Vocabulary(std::vector<std::string> tokens);

  // The plain tokens that automata have allowed before. Their grammars outlive it.
  using Memory = std::unordered_map<uint64_t, TokenMask>;

  // `Place` is a Position, or reads bytes as one does.
  template <typename Place>
  TokenMask allowed(const Place& position, Memory& memory) const;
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
  template <typename Place>
  void read_bytes(const Trie& trie, const Place& position, TokenMask& mask) const;
  const TokenMask& plain_tokens(const Text& text, const Reading& reading, Memory& memory) const;
  TokenMask read_plain(const Text& text, const Reading& reading) const;

  std::vector<std::string> tokens_;
  uint32_t longest_ = 0;
  Trie plain_;
  Trie others_;
  std::vector<TokenMask> plain_by_length_;  // those of up to so many characters
};

template <typename Place>
TokenMask Vocabulary::allowed(const Place& position, Memory& memory) const {
  TokenMask mask = no_tokens();
  read_bytes(others_, position, mask);
  for (const Reading& reading : position.open_string()) {
    const auto* text = std::get_if<Text>(&position.grammar().shapes[reading.shape]);
    if (text != nullptr) allow_all(plain_tokens(*text, reading, memory), mask);
  }
  Place rest = position;
  if (position.open_string().empty() || rest.keep_literals()) read_bytes(plain_, rest, mask);
  return mask;
}

template <typename Place>
void Vocabulary::read_bytes(const Trie& trie, const Place& position, TokenMask& mask) const {
  std::vector<Place> path(2, position);
  for (size_t index = 0; index < trie.size();) {
    const Node& node = trie[index];
    if (node.depth == path.size()) path.push_back(position);
    path[node.depth] = path[node.depth - 1];
    if (!path[node.depth].push(node.byte)) {
      index = node.end;
      continue;
    }
    if (node.token >= 0) allow(mask, node.token);
    ++index;
  }
}

}  // namespace tf::core::grammar
