#include "core/text/added_tokens.h"

#include <algorithm>
#include <utility>

#include "core/text/utf8.h"

namespace tf::core {
namespace {

bool touches_a_word(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && is_word_character(last_character(text.substr(0, begin)).code)) ||
         (end < text.size() && is_word_character(first_character(text.substr(end)).code));
}

size_t skip_space_backward(std::string_view text, size_t at, size_t limit) {
  while (at > limit) {
    const Character character = last_character(text.substr(0, at));
    if (!is_white_space(character.code)) break;
    at -= character.size;
  }
  return at;
}

size_t skip_space_forward(std::string_view text, size_t at) {
  while (at < text.size()) {
    const Character character = first_character(text.substr(at));
    if (!is_white_space(character.code)) break;
    at += character.size;
  }
  return at;
}

}  // namespace

void AddedTokens::add(AddedToken token) {
  size_t node = 0;
  for (const char byte : token.content) {
    node = trie_[node].children.try_emplace(byte, trie_.size()).first->second;
    if (node == trie_.size()) trie_.emplace_back();
  }
  trie_[node].token_index = std::ssize(tokens_);
  tokens_.push_back(std::move(token));
}

const AddedToken* AddedTokens::longest_at(SourcedText source, size_t begin) const {
  const AddedToken* longest = nullptr;
  const Node* node = trie_.data();
  bool from_user = false;
  for (size_t at = begin; at < source.text.size(); ++at) {
    const auto child = node->children.find(source.text[at]);
    if (child == node->children.end()) break;
    node = &trie_[child->second];
    from_user = from_user || source.from_user[at] != 0;
    if (node->token_index < 0) continue;
    const AddedToken& token = tokens_[node->token_index];
    if (!token.control || !from_user) longest = &token;
  }
  return longest;
}

std::vector<AddedTokens::Match> AddedTokens::find(SourcedText source) const {
  std::vector<Match> matches;
  for (size_t at = 0; at < source.text.size();) {
    const AddedToken* token = longest_at(source, at);
    if (token == nullptr) {
      ++at;
      continue;
    }
    Match match{token->id, at, at + token->content.size()};
    at = match.end;
    if (token->single_word && touches_a_word(source.text, match.begin, match.end)) continue;
    const size_t previous_end = matches.empty() ? 0 : matches.back().end;
    if (token->lstrip) match.begin = skip_space_backward(source.text, match.begin, previous_end);
    if (token->rstrip) match.end = skip_space_forward(source.text, std::max(match.end, previous_end));
    // A token made of white space can lie in what the one before it swallowed.
    match.begin = std::max(match.begin, previous_end);
    matches.push_back(match);
  }
  return matches;
}

}  // namespace tf::core
