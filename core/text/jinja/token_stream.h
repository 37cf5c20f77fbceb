#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/text/jinja/lexer.h"

namespace tf::jinja {

// The parsers' place in the tokens. It never moves past the end.
class TokenStream {
 public:
  explicit TokenStream(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(size_t ahead = 0) const;
  const Token& next();
  int line() const { return peek().line; }

  // A `word` is a symbol or a name.
  bool at(std::string_view word, size_t ahead = 0) const;
  bool at(Token::Kind kind) const { return peek().kind == kind; }
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const Token& expect(Token::Kind kind);
  [[noreturn]] void fail_expecting(const std::string& what) const;

 private:
  std::vector<Token> tokens_;
  size_t position_ = 0;
};

}  // namespace tf::jinja
