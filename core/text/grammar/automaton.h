#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/text/grammar/budget.h"

namespace tf::core::grammar {

inline uint64_t mix_in(uint64_t hash, uint64_t value) {
  hash = (hash + 0x9E3779B97F4A7C15) * 0xBF58476D1CE4E5B9 + value;
  hash = (hash ^ hash >> 32) * 0x94D049BB133111EB;
  return hash ^ hash >> 29;
}

// All of these must hold of a text.
struct TextRule {
  std::vector<std::string_view> patterns;
  std::vector<std::string_view> barred_patterns;
  std::vector<std::string_view> barred_texts;
  uint32_t least_length = 0;
  std::vector<std::string_view> whole_patterns = {};  // which match from end to end
  std::vector<std::string_view> texts = {};           // unless empty, it is one of these

  bool is_only_a_length() const { return *this == TextRule{{}, {}, {}, least_length}; }
  auto operator<=>(const TextRule&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14's mistake
};

// A deterministic automaton over characters. It starts in state 0.
class Automaton {
 public:
  static constexpr uint32_t kOutlook = 32;

  // Throws InputError.
  Automaton(const TextRule& rule, Budget& budget);

  uint32_t next(uint32_t state, char32_t character) const {
    return next_[state * classes_ +
                 (character < ascii_.size() ? ascii_[character] : class_of_span_[span_of(character)])];
  }
  // The fewest characters that complete the text; kUnlimited if none do.
  uint32_t distance(uint32_t state) const { return distances_[state]; }
  // The least distance after any one of these characters.
  uint32_t distance_after(uint32_t state, char32_t first, char32_t last) const;
  // The largest distance but kUnlimited.
  uint32_t farthest() const { return farthest_; }
  // Equal for states from which the same texts of up to kOutlook characters can still be completed.
  uint64_t outlook(uint32_t state) const { return outlooks_[state]; }
  // The state after a whole text.
  uint32_t read(std::u32string_view text) const;

 private:
  size_t span_of(char32_t character) const;
  // Returns a character of each class.
  std::vector<char32_t> find_classes(const std::vector<std::u32string_view>& sets, Budget& budget);
  void measure_distances();
  void find_outlooks();

  // Characters that no set tells apart form a class, which is made of spans. Class 0 is the surrogates, and leads
  // nowhere.
  std::vector<char32_t> span_starts_;
  std::vector<uint32_t> class_of_span_;
  std::array<uint32_t, 128> ascii_{};
  size_t classes_ = 0;
  std::vector<uint32_t> next_;  // [states, classes]
  std::vector<uint32_t> distances_;
  std::vector<uint64_t> outlooks_;
  uint32_t farthest_ = 0;
};

}  // namespace tf::core::grammar
