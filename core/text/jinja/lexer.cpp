#include "core/text/jinja/lexer.h"

#include <algorithm>

#include "core/text/jinja/error.h"
#include "core/text/jinja/numbers.h"
#include "core/text/jinja/strings.h"
#include "core/text/jinja/unicode.h"

namespace tf::jinja {
namespace {

using Kind = Token::Kind;

constexpr size_t kAbsent = std::string_view::npos;
constexpr std::string_view kDecimal = "0123456789";

// Every line ends in \n, but for the last.
std::string normalize_newlines(std::string_view source) {
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> run() {
    for (size_t tag = find_tag(at_); tag != kAbsent; tag = find_tag(at_)) {
      const char opener = peek(tag + 1);
      emit_data_before(tag);
      if (opener == '#') {
        skip_comment();
      } else if (const size_t end = opener == '%' ? match_bare_tag(at_, "raw") : kAbsent; end != kAbsent) {
        lex_raw(end);
      } else {
        lex_tag(opener == '%');
      }
    }
    if (at_ < source_.size()) emit(Kind::kData, source_.size());
    emit(Kind::kEnd, at_);
    return std::move(tokens_);
  }

 private:
  char peek(size_t at) const { return at < source_.size() ? source_[at] : '\0'; }
  bool is_one_of(size_t at, std::string_view chars) const { return chars.find(peek(at)) != kAbsent; }
  bool starts(size_t at, std::string_view text) const { return source_.substr(at).starts_with(text); }

  void advance(size_t to) {
    line_ += static_cast<int>(std::count(source_.begin() + at_, source_.begin() + to, '\n'));
    at_ = to;
  }

  void emit(Kind kind, size_t end) {
    tokens_.push_back({kind, line_, std::string(source_.substr(at_, end - at_))});
    advance(end);
  }

  size_t find_tag(size_t from) const {
    size_t at = source_.find('{', from);
    while (at != kAbsent && !is_one_of(at + 1, "{%#")) at = source_.find('{', at + 1);
    return at;
  }

  size_t after_opener(size_t tag) const { return tag + (is_one_of(tag + 2, "-+") ? 3 : 2); }

  // Emits the data up to a tag, less the white space that the tag removes, and steps into the tag.
  void emit_data_before(size_t tag) {
    const std::string_view data = source_.substr(at_, tag - at_);
    size_t kept = data.size();
    if (peek(tag + 2) == '-') {
      kept = strip(Text(data), None{}, Side::kRight).size();
    } else if (peek(tag + 2) != '+' && peek(tag + 1) != '{') {
      const size_t line = data.rfind('\n') + 1;
      const bool starts_line = line > 0 || at_ == 0 || peek(at_ - 1) == '\n';
      if (starts_line && skip_spaces(data, line) == data.size()) kept = line;
    }
    if (kept > 0) emit(Kind::kData, at_ + kept);
    advance(after_opener(tag));
  }

  // If a tag closes at `at` with `closer`, where the text after it resumes.
  size_t match_close(size_t at, std::string_view closer) const {
    const bool trims = closer != "}}";
    if (peek(at) == '-' && starts(at + 1, closer)) return skip_spaces(source_, at + 3);
    if (peek(at) == '+' && trims && starts(at + 1, closer)) return at + 3;
    if (!starts(at, closer)) return kAbsent;
    return at + (trims && peek(at + 2) == '\n' ? 3 : 2);
  }

  // If a block tag holds only `name` from `at` on, where its closer starts.
  size_t match_bare_tag(size_t at, std::string_view name) const {
    at = skip_spaces(source_, at);
    if (!starts(at, name)) return kAbsent;
    at = skip_spaces(source_, at + name.size());
    return match_close(at, "%}") == kAbsent ? kAbsent : at;
  }

  void skip_comment() {
    size_t close = source_.find("#}", at_);
    if (close == kAbsent) throw Error(line_, "a comment is never closed");
    if (close > at_ && is_one_of(close - 1, "-+")) --close;
    advance(match_close(close, "#}"));
  }

  void lex_raw(size_t closer) {
    advance(peek(closer) == '%' ? closer + 2 : match_close(closer, "%}"));  // trim_blocks does not apply here
    for (size_t tag = source_.find("{%", at_); tag != kAbsent; tag = source_.find("{%", tag + 1)) {
      if (const size_t end = match_bare_tag(after_opener(tag), "endraw"); end != kAbsent) {
        emit_data_before(tag);
        advance(match_close(end, "%}"));
        return;
      }
    }
    throw Error(line_, "'raw' is never closed");
  }

  void lex_tag(bool is_block) {
    emit(is_block ? Kind::kBlockBegin : Kind::kOutputBegin, at_);
    int open_braces = 0;
    for (advance(skip_spaces(source_, at_)); at_ < source_.size(); advance(skip_spaces(source_, at_))) {
      if (const size_t end = open_braces > 0 ? kAbsent : match_close(at_, is_block ? "%}" : "}}"); end != kAbsent) {
        emit(is_block ? Kind::kBlockEnd : Kind::kOutputEnd, at_);
        advance(end);
        return;
      }
      if (peek(at_) == '{') ++open_braces;
      if (peek(at_) == '}') --open_braces;
      lex_token();
    }
  }

  void lex_token() {
    if (is_one_of(at_, kDecimal)) {
      lex_number();
    } else if (is_one_of(at_, "'\"")) {
      lex_string();
    } else if (const size_t end = skip_word(at_); end > at_) {
      emit(Kind::kName, end);
    } else if (starts(at_, "//") || starts(at_, "**") || (is_one_of(at_, "=!<>") && peek(at_ + 1) == '=')) {
      emit(Kind::kSymbol, at_ + 2);
    } else if (is_one_of(at_, "+-*/%~[](){}<>=.:|,;")) {
      emit(Kind::kSymbol, at_ + 1);
    } else {
      throw Error(line_, "unexpected character '" + to_utf8(char_at(source_, at_)) + "'");
    }
  }

  size_t skip_word(size_t at) const {
    while (at < source_.size() && (peek(at) == '_' || is_alphanumeric(char_at(source_, at)))) {
      at = next_char(source_, at);
    }
    return at;
  }

  size_t skip_digits(size_t at) const {
    while (is_one_of(at, kDecimal) || (peek(at) == '_' && is_one_of(at + 1, kDecimal))) ++at;
    return at;
  }

  void lex_number() {
    const bool prefixed = peek(at_) == '0' && is_one_of(at_ + 1, "xXoObB");
    const size_t whole = prefixed ? skip_word(at_) : skip_digits(at_);
    size_t end = whole;
    if (!prefixed && peek(at_ - 1) != '.') {  // x.0.1 is two subscripts
      if (peek(end) == '.' && is_one_of(end + 1, kDecimal)) end = skip_digits(end + 1);
      const size_t exponent = end + (is_one_of(end + 1, "+-") ? 2 : 1);
      if (is_one_of(end, "eE") && is_one_of(exponent, kDecimal)) end = skip_digits(exponent);
    }
    emit(end == whole ? Kind::kInteger : Kind::kFloat, end);
  }

  void lex_string() {
    std::string text;
    size_t at = at_ + 1;
    while (peek(at) != peek(at_)) {
      if (at >= source_.size()) throw Error(line_, "a string is never closed");
      text += peek(at) == '\\' ? decode_escape(++at) : std::string(1, peek(at++));
    }
    tokens_.push_back({Kind::kString, line_, std::move(text)});
    advance(at + 1);
  }

  // Steps `at`, which follows a backslash, past the escape.
  std::string decode_escape(size_t& at) const {
    constexpr std::string_view kLetters = "abfnrtv\\'\"";
    constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
    if (is_one_of(at, kLetters)) return {kMeanings[kLetters.find(peek(at++))]};
    if (is_one_of(at, "xuU")) {
      const size_t count = size_t{2} << std::string_view("xuU").find(peek(at++));
      return decode_code_point(at, count, 16);
    }
    size_t octal = 0;
    while (octal < 3 && is_one_of(at + octal, "01234567")) ++octal;
    if (octal > 0) return decode_code_point(at, octal, 8);
    if (peek(at) == 'N') throw Error(line_, unsupported("the escape \\N"));
    if (peek(at) != '\n') return "\\";
    ++at;
    return "";
  }

  std::string decode_code_point(size_t& at, size_t digits, int base) const {
    const Int code = parse_integer(source_.substr(at, digits), base).value_or(-1);
    if (code < 0 || code > 0x10FFFF) throw Error(line_, "a malformed escape in a string");
    if (code >= 0xD800 && code <= 0xDFFF) throw Error(line_, unsupported("a surrogate in a string"));
    at += digits;
    return to_utf8(static_cast<char32_t>(code));
  }

  std::string_view source_;
  size_t at_ = 0;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) { return Lexer(normalize_newlines(source)).run(); }

}  // namespace tf::jinja
