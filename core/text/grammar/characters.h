#pragma once

#include <array>
#include <cstdint>

namespace tf::core::grammar {

// Reads the inside of a JSON string byte by byte: UTF-8, escapes and surrogate pairs.
class CharacterReader {
 public:
  enum class Result : uint8_t { kRefused, kPending, kCharacter, kClosed };
  struct Span {
    char32_t first = 1;  // past `last`: none
    char32_t last = 0;
  };

  Result push(uint8_t byte);

  bool is_between_characters() const { return part_ == Part::kBetween; }
  // After kCharacter.
  char32_t character() const { return code_; }
  // After kPending: all that the character may yet become. There may be nothing.
  std::array<Span, 2> candidates() const;
  // Equal for readers that will act alike.
  uint64_t key() const;

 private:
  enum class Part : uint8_t { kBetween, kUtf8, kEscape, kHex, kPairSlash, kPairU };

  Result begin(uint8_t byte);
  Result add_hex(uint8_t byte);
  Result pend(Part part, uint8_t left = 0);
  Result give(char32_t code);

  char32_t code_ = 0;   // its leading bits
  char32_t least_ = 0;  // for UTF-8 of this length; in the second of a pair, what the first stands for
  Part part_ = Part::kBetween;
  uint8_t left_ = 0;  // bytes or digits
};

}  // namespace tf::core::grammar
