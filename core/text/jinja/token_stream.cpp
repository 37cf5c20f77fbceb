#include "core/text/jinja/token_stream.h"

#include <algorithm>
#include <array>

#include "core/text/jinja/error.h"

namespace tf::jinja {
namespace {

std::string describe(Token::Kind kind) {
  static constexpr std::array kDescriptions = {"text",
                                               "'{{'",
                                               "'}}'",
                                               "'{%'",
                                               "'%}'",
                                               "a name",
                                               "a string",
                                               "an integer",
                                               "a number",
                                               "a symbol",
                                               "the end of the template"};
  return kDescriptions.at(static_cast<size_t>(kind));
}

bool is_word(const Token& token) { return token.kind == Token::Kind::kName || token.kind == Token::Kind::kSymbol; }

}  // namespace

const Token& TokenStream::peek(size_t ahead) const { return tokens_[std::min(position_ + ahead, tokens_.size() - 1)]; }

const Token& TokenStream::next() {
  const Token& token = peek();
  ++position_;
  return token;
}

bool TokenStream::at(std::string_view word, size_t ahead) const {
  return is_word(peek(ahead)) && peek(ahead).text == word;
}

bool TokenStream::accept(std::string_view word) {
  if (!at(word)) return false;
  next();
  return true;
}

void TokenStream::expect(std::string_view word) {
  if (!accept(word)) fail_expecting("'" + std::string(word) + "'");
}

const Token& TokenStream::expect(Token::Kind kind) {
  if (!at(kind)) fail_expecting(describe(kind));
  return next();
}

void TokenStream::fail_expecting(const std::string& what) const {
  throw Error("expected " + what + ", not " + (is_word(peek()) ? "'" + peek().text + "'" : describe(peek().kind)));
}

}  // namespace tf::jinja
