#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/text/grammar/budget.h"

namespace tf::core::grammar {

inline constexpr char32_t kLastCharacter = 0x10FFFF;

// First and last characters, in any order. They may overlap.
using CharSet = std::vector<std::pair<char32_t, char32_t>>;

// Regular expressions with intersection and complement, and their derivatives. Equal ones have one id.
class Terms {
 public:
  using Id = char32_t;
  static constexpr Id kNothing = 0;
  static constexpr Id kEmpty = 1;  // the empty text
  static constexpr Id kAnything = 2;

  explicit Terms(Budget& budget);

  Id one_of(const CharSet& set);
  Id any_character() { return one_of({{0, kLastCharacter}}); }
  Id sequence(Id first, Id second);
  Id repeat(Id term, uint32_t least, uint32_t most);
  Id either(std::u32string_view terms) { return combine(kEither, terms); }
  Id all(std::u32string_view terms) { return combine(kAll, terms); }
  Id other_than(Id term);

  bool matches_empty(Id term) const { return terms_[term].matches_empty; }
  // What may follow a first character.
  Id after(Id term, char32_t character);

  // Every set so far, as ascending edges: a character is in it if an odd number of them are at or below it.
  const std::vector<std::u32string_view>& sets() const { return sets_; }
  Budget& budget() const { return budget_; }

 private:
  enum Kind : char32_t { kConstant, kSet, kSequence, kRepeat, kEither, kAll, kOtherThan };
  struct Term {
    Kind kind;
    std::u32string_view parts;
    bool matches_empty;
  };

  Id intern(Kind kind, std::u32string parts, bool matches_empty);
  Id combine(Kind kind, std::u32string_view terms);
  Id derive(const Term& term, char32_t character);
  Id each_followed_by(Id first, Id second);

  Budget& budget_;
  std::vector<Term> terms_;
  std::unordered_map<std::u32string, Id> ids_;  // holds the parts
  std::unordered_map<uint64_t, Id> derivatives_;
  std::vector<std::u32string_view> sets_;
};

CharSet complement(const CharSet& set);
bool is_within(std::u32string_view edges, char32_t character);

}  // namespace tf::core::grammar
