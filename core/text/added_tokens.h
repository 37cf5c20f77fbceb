#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "core/text/tokenizer_spec.h"

namespace tf::core {

// Valid UTF-8, and where each byte came from.
struct SourcedText {
  std::string_view text;
  std::string_view from_user;  // as long as the text; nonzero under a user's byte

  SourcedText slice(size_t begin, size_t end) const {
    return {text.substr(begin, end - begin), from_user.substr(begin, end - begin)};
  }
};

// Finds added tokens in text: the leftmost first, and the longest of those that start at one place.
class AddedTokens {
 public:
  struct Match {
    int32_t id = 0;
    size_t begin = 0;  // both take in the white space that the token swallows
    size_t end = 0;
  };

  void add(AddedToken token);

  // A control token is not seen where a user wrote any of its bytes.
  std::vector<Match> find(SourcedText source) const;

 private:
  struct Node {
    std::map<char, size_t> children;
    ptrdiff_t token_index = -1;
  };

  const AddedToken* longest_at(SourcedText source, size_t begin) const;

  std::vector<AddedToken> tokens_;
  std::vector<Node> trie_{1};
};

}  // namespace tf::core
