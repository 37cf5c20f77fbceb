#include "core/text/grammar/vocabulary.h"

#include <algorithm>
#include <utility>

namespace tf::core::grammar {
namespace {

constexpr uint32_t kLongestPlain = Automaton::kOutlook;  // in characters
constexpr size_t kLongestToken = 1024;                   // in bytes; a longer one is never allowed
constexpr size_t kMostRemembered = 128;

// In characters; 0 if it is not plain.
uint32_t plain_length(std::string_view token) {
  if (token.find_first_of("<>") != std::string_view::npos) return 0;
  CharacterReader reader;
  uint32_t length = 0;
  for (const char byte : token) {
    const CharacterReader::Result result = reader.push(byte);
    if (result == CharacterReader::Result::kCharacter) {
      ++length;
    } else if (result != CharacterReader::Result::kPending || byte == '\\' ||
               reader.candidates()[0].first > reader.candidates()[0].last) {
      return 0;
    }
  }
  return reader.is_between_characters() && length <= kLongestPlain ? length : 0;
}

}  // namespace

Vocabulary::Vocabulary(std::vector<std::string> tokens)
    : tokens_(std::move(tokens)), plain_by_length_(kLongestPlain + 1, TokenMask((tokens_.size() + 31) / 32)) {
  std::vector<int32_t> plain;
  std::vector<int32_t> others;
  for (int32_t id = 0; id < std::ssize(tokens_); ++id) {
    if (tokens_[id].empty() || tokens_[id].size() > kLongestToken) continue;
    longest_ = std::max(longest_, static_cast<uint32_t>(tokens_[id].size()));
    const uint32_t length = plain_length(tokens_[id]);
    (length > 0 ? plain : others).push_back(id);
    if (length > 0) allow(plain_by_length_[length], id);
  }
  for (uint32_t length = 1; length <= kLongestPlain; ++length)
    allow_all(plain_by_length_[length - 1], plain_by_length_[length]);
  plain_ = make_trie(std::move(plain), true);
  others_ = make_trie(std::move(others), false);
}

Vocabulary::Trie Vocabulary::make_trie(std::vector<int32_t> ids, bool is_plain) const {
  std::ranges::sort(ids, {}, [&](int32_t id) { return std::string_view(tokens_[id]); });
  Trie trie;
  std::vector<size_t> path;
  const auto leave_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) trie[path.back()].end = static_cast<uint32_t>(trie.size());
  };
  std::string_view last;
  for (const int32_t id : ids) {
    const std::string_view token = tokens_[id];
    // A second token of the same bytes gets a node of its own.
    leave_to(std::min<size_t>(std::ranges::mismatch(token, last).in1 - token.begin(), token.size() - 1));
    CharacterReader reader;
    for (size_t at = 0; at < token.size(); ++at) {
      const auto byte = static_cast<uint8_t>(token[at]);
      const bool is_whole = is_plain && reader.push(byte) == CharacterReader::Result::kCharacter;
      if (at < path.size()) continue;
      path.push_back(trie.size());
      trie.push_back({0, -1, is_whole ? reader.character() : 0, static_cast<uint16_t>(at + 1), byte});
    }
    trie.back().token = id;
    last = token;
  }
  leave_to(0);
  return trie;
}

// Most states of a pattern such as [a-z ]{1,200} look alike for the length of a token.
const TokenMask& Vocabulary::plain_tokens(const Text& text, const Reading& reading, Memory& memory) const {
  if (!text.automaton) return plain_by_length_[std::min(text.most - reading.count, kLongestPlain)];
  const auto identity = reinterpret_cast<uintptr_t>(&text);
  const uint64_t key = text.has_room(reading.count, kLongestPlain + text.automaton->farthest())
                           ? mix_in(identity, text.automaton->outlook(reading.state))
                           : mix_in(mix_in(identity, reading.state), reading.count);
  if (const auto known = memory.find(key); known != memory.end()) return known->second;
  if (memory.size() == kMostRemembered) memory.clear();
  return memory[key] = read_plain(text, reading);
}

TokenMask Vocabulary::read_plain(const Text& text, const Reading& reading) const {
  TokenMask mask = no_tokens();
  const Automaton& automaton = *text.automaton;
  std::vector<Reading> path(longest_ + 1, reading);
  for (size_t index = 0; index < plain_.size();) {
    const Node& node = plain_[index];
    Reading& now = path[node.depth] = path[node.depth - 1];
    if (node.character != 0) {
      now.state = automaton.next(now.state, node.character);
      if (!text.has_room(++now.count, automaton.distance(now.state))) {
        index = node.end;
        continue;
      }
    }
    if (node.token >= 0) allow(mask, node.token);
    ++index;
  }
  return mask;
}

}  // namespace tf::core::grammar
