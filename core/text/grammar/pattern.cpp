#include "core/text/grammar/pattern.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <optional>

#include "core/text/utf8.h"

namespace tf::core::grammar {
namespace {

// Both bound the depth of recursion.
constexpr size_t kLongestPattern = 2000;
constexpr int kDeepestGroup = 32;

// An assertion looks at what follows it, so whatever holds one becomes a term only when that is known.
struct Piece {
  enum Kind : uint8_t { kTerm, kSequence, kChoice, kStart, kEnd, kAhead, kNotAhead };
  Kind kind = kTerm;
  Terms::Id term = Terms::kEmpty;
  std::vector<Piece> parts = {};
};

enum class Place : uint8_t { kStart, kLater, kUnknown };

[[noreturn]] void lacks(std::string_view what) { throw InputError(fmt::format("{} is not supported", what)); }

Terms::Id lower(const Piece& piece, Terms::Id next, Place place, Terms& terms) {
  switch (piece.kind) {
    case Piece::kTerm:
      return terms.sequence(piece.term, next);
    case Piece::kStart:
      if (place == Place::kUnknown) lacks("^ after the start");
      return place == Place::kStart ? next : Terms::kNothing;
    case Piece::kEnd:
      return terms.matches_empty(next) ? Terms::kEmpty : Terms::kNothing;
    case Piece::kAhead:
    case Piece::kNotAhead: {
      const Terms::Id ahead = lower(piece.parts[0], Terms::kAnything, place, terms);
      return terms.all(std::u32string{next, piece.kind == Piece::kAhead ? ahead : terms.other_than(ahead)});
    }
    case Piece::kChoice: {
      std::u32string ways;
      for (const Piece& part : piece.parts) ways += lower(part, next, place, terms);
      return terms.either(ways);
    }
    case Piece::kSequence:
      break;
  }
  const auto first_wide =
      std::ranges::find_if(piece.parts, [](const Piece& part) { return part.kind < Piece::kStart; });
  for (auto part = piece.parts.end(); part != piece.parts.begin();) {
    --part;
    next = lower(*part, next, part <= first_wide ? place : Place::kUnknown, terms);
  }
  return next;
}

CharSet category(std::u32string_view name, Budget& budget) {
  budget.spend(50'000);
  CharSet set;
  for (char32_t code = 0; !name.empty() && name.size() <= 2 && code <= kLastCharacter; ++code) {
    if (!std::equal(name.begin(), name.end(), utf8proc_category_string(static_cast<int32_t>(code)),
                    [](char32_t wanted, char found) { return wanted == static_cast<unsigned char>(found); })) {
      continue;
    }
    if (set.empty() || set.back().second + 1 != code) set.emplace_back(code, code);
    set.back().second = code;
  }
  if (set.empty()) lacks("a Unicode property other than a general category, such as \\p{Lu},");
  return set;
}

class Parser {
 public:
  Parser(std::u32string_view text, Terms& terms) : rest_(text), terms_(terms) {}

  Piece parse() {
    Piece whole = choice(0);
    if (!rest_.empty()) throw InputError("a ) closes no group");
    return whole;
  }

 private:
  bool take(std::u32string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  char32_t next() {
    if (rest_.empty()) throw InputError("it ends inside a group, a class or an escape");
    const char32_t character = rest_.front();
    rest_.remove_prefix(1);
    return character;
  }

  std::u32string until(char32_t end) {
    std::u32string text;
    for (char32_t character = next(); character != end; character = next()) text += character;
    return text;
  }

  Piece collapsed(Piece piece) {
    if (std::ranges::any_of(piece.parts, [](const Piece& part) { return part.kind != Piece::kTerm; })) return piece;
    return {Piece::kTerm, lower(piece, Terms::kEmpty, Place::kUnknown, terms_)};
  }

  Piece choice(int depth) {
    if (depth > kDeepestGroup) lacks(fmt::format("nesting over {} groups deep", kDeepestGroup));
    Piece ways{Piece::kChoice};
    do {
      Piece way{Piece::kSequence};
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') way.parts.push_back(repeated(atom(depth)));
      ways.parts.push_back(collapsed(std::move(way)));
    } while (take(U"|"));
    return collapsed(std::move(ways));
  }

  Piece atom(int depth) {
    if (take(U"^") || take(U"\\A")) return {Piece::kStart};
    if (take(U"$") || take(U"\\z") || take(U"\\Z")) return {Piece::kEnd};
    if (take(U"(")) return group(depth + 1);
    if (take(U"[")) return {Piece::kTerm, terms_.one_of(bracketed())};
    if (take(U".")) return {Piece::kTerm, terms_.one_of(complement({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}))};
    if (rest_[0] == '*' || rest_[0] == '+' || rest_[0] == '?') throw InputError("a quantifier has nothing to repeat");
    return {Piece::kTerm, terms_.one_of(member())};
  }

  Piece group(int depth) {
    if (take(U"?<=") || take(U"?<!")) lacks("a lookbehind");
    Piece assertion;
    if (take(U"?=")) {
      assertion.kind = Piece::kAhead;
    } else if (take(U"?!")) {
      assertion.kind = Piece::kNotAhead;
    } else if (take(U"?<") || take(U"?P<")) {
      until('>');
    } else if (!take(U"?:") && take(U"?")) {
      lacks("a group with flags");
    }
    Piece inner = choice(depth);
    next();
    if (assertion.kind == Piece::kTerm) return inner;
    assertion.parts.push_back(std::move(inner));
    return assertion;
  }

  std::optional<uint32_t> count() {
    std::optional<uint32_t> value;
    while (!rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9') {
      value = std::min<uint32_t>(value.value_or(0) * 10 + (next() - '0'), 100'000'000);
    }
    return value;
  }

  // A brace that starts no quantifier is a character. {,n} is Python's {0,n}, which ECMA-262 does not have.
  std::optional<std::pair<uint32_t, uint32_t>> quantifier() {
    if (take(U"*")) return std::pair(0U, kUnlimited);
    if (take(U"+")) return std::pair(1U, kUnlimited);
    if (take(U"?")) return std::pair(0U, 1U);
    const std::u32string_view before = rest_;
    std::optional<uint32_t> least;
    if (take(U"{")) least = rest_.starts_with(U',') ? 0 : count();
    if (least) {
      const uint32_t most = take(U",") ? count().value_or(kUnlimited) : *least;
      if (most < *least) throw InputError("a quantifier's numbers are out of order");
      if (take(U"}")) return std::pair(*least, most);
    }
    rest_ = before;
    return std::nullopt;
  }

  Piece repeated(Piece piece) {
    const auto times = quantifier();
    if (!times) return piece;
    take(U"?");
    if (piece.kind == Piece::kTerm) return {Piece::kTerm, terms_.repeat(piece.term, times->first, times->second)};
    if (*times != std::pair(0U, 1U)) lacks("repeating an anchor or a lookahead");
    Piece optional{Piece::kChoice, Terms::kEmpty, {Piece{}}};
    optional.parts.push_back(std::move(piece));
    return optional;
  }

  CharSet bracketed() {
    const bool is_negated = take(U"^");
    const auto is_single = [](const CharSet& set) { return set.size() == 1 && set[0].first == set[0].second; };
    CharSet set;
    while (!take(U"]")) {
      if (rest_.starts_with(U"[:")) lacks("a POSIX class");
      CharSet part = member();
      if (is_single(part) && !rest_.starts_with(U"-]") && take(U"-")) {
        const CharSet last = member();
        if (!is_single(last) || last[0] < part[0]) throw InputError("a class has a range that is out of order");
        part[0].second = last[0].first;
      }
      set.insert(set.end(), part.begin(), part.end());
    }
    return is_negated ? complement(set) : set;
  }

  char32_t hexadecimal(size_t digits) {
    std::u32string text = take(U"{") ? until('}') : U"";
    for (size_t left = text.empty() ? digits : 0; left > 0; --left) text += next();
    char32_t code = 0;
    for (const char32_t digit : text) {
      const size_t value = std::u32string_view(U"0123456789abcdefABCDEF").find(digit);
      code = code * 16 + (value < 16 ? value : value - 6);
      if (value == std::u32string_view::npos || code > kLastCharacter) throw InputError("an escape names no character");
    }
    return code;
  }

  // A character or an escape.
  CharSet member() {
    const auto only = [](char32_t character) { return CharSet{{character, character}}; };
    if (!take(U"\\")) return only(next());
    const char32_t letter = next();
    if (const size_t at = std::u32string_view(U"tnvfr0").find(letter); at < 6) return only(at < 5 ? '\t' + at : 0);
    if (letter == 'x' || letter == 'u') return only(hexadecimal(letter == 'x' ? 2 : 4));
    const char32_t small = letter | 0x20;
    CharSet set;
    if (small == 'd') set = {{'0', '9'}};
    if (small == 'w') set = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    if (small == 's') {
      set = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
             {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
    }
    if (small == 'p') set = category(take(U"{") ? until('}') : std::u32string{next()}, terms_.budget());
    if (!set.empty()) return letter == small ? set : complement(set);
    if (letter >= '1' && letter <= '9') lacks("a back reference");
    if (small >= 'a' && small <= 'z') lacks(fmt::format("the escape \\{}", static_cast<char>(letter)));
    return only(letter);
  }

  std::u32string_view rest_;
  Terms& terms_;
};

Piece parse(std::string_view pattern, Terms& terms) {
  if (pattern.size() > kLongestPattern) lacks(fmt::format("a length over {} bytes", kLongestPattern));
  const std::u32string characters = characters_of(pattern);
  return Parser(characters, terms).parse();
}

}  // namespace

std::u32string characters_of(std::string_view text) {
  require_utf8(text);
  std::u32string characters;
  while (!text.empty()) {
    const Character first = first_character(text);
    characters += first.code;
    text.remove_prefix(first.size);
  }
  return characters;
}

Terms::Id parse_pattern(std::string_view pattern, Terms& terms) {
  const Piece whole = parse(pattern, terms);
  const Terms::Id later = terms.sequence(Terms::kAnything, lower(whole, Terms::kAnything, Place::kLater, terms));
  return terms.either(std::u32string{lower(whole, Terms::kAnything, Place::kStart, terms),
                                     terms.sequence(terms.any_character(), later)});
}

Terms::Id parse_whole_pattern(std::string_view pattern, Terms& terms) {
  return lower(parse(pattern, terms), Terms::kEmpty, Place::kStart, terms);
}

}  // namespace tf::core::grammar
