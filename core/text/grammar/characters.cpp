#include "core/text/grammar/characters.h"

#include <algorithm>
#include <string_view>

namespace tf::core::grammar {
namespace {

constexpr char32_t kHigh = 0xD800;
constexpr char32_t kLow = 0xDC00;
constexpr char32_t kPastLow = 0xE000;
constexpr char32_t kAstral = 0x10000;
constexpr char32_t kLast = 0x10FFFF;

char32_t first_of_pair(char32_t high) { return kAstral + ((high - kHigh) << 10); }

}  // namespace

CharacterReader::Result CharacterReader::pend(Part part, uint8_t left) {
  part_ = part;
  left_ = left;
  return Result::kPending;
}

CharacterReader::Result CharacterReader::give(char32_t code) {
  *this = {};
  code_ = code;
  return Result::kCharacter;
}

CharacterReader::Result CharacterReader::begin(uint8_t byte) {
  if (byte == '"') return Result::kClosed;
  if (byte == '\\') return pend(Part::kEscape);
  if (byte < 0x80) return byte < ' ' ? Result::kRefused : give(byte);
  if (byte < 0xC2 || byte > 0xF4) return Result::kRefused;
  const uint8_t left = byte < 0xE0 ? 1 : byte < 0xF0 ? 2 : 3;
  code_ = byte & 0x3F >> left;
  least_ = left == 1 ? 0x80 : left == 2 ? 0x800 : kAstral;
  return pend(Part::kUtf8, left);
}

// A prefix with no candidates is refused by the caller, so the last byte or digit needs no check of its range.
CharacterReader::Result CharacterReader::push(uint8_t byte) {
  switch (part_) {
    case Part::kBetween:
      return begin(byte);
    case Part::kUtf8:
      if ((byte & 0xC0) != 0x80) return Result::kRefused;
      code_ = code_ << 6 | (byte & 0x3F);
      return --left_ == 0 ? give(code_) : Result::kPending;
    case Part::kEscape:
      if (const size_t at = std::string_view("\"\\/bfnrt").find(static_cast<char>(byte)); at < 8) {
        return give(U"\"\\/\b\f\n\r\t"[at]);
      }
      [[fallthrough]];
    case Part::kPairU:
      code_ = 0;
      return byte == 'u' ? pend(Part::kHex, 4) : Result::kRefused;
    case Part::kPairSlash:
      return byte == '\\' ? pend(Part::kPairU) : Result::kRefused;
    case Part::kHex:
      break;
  }
  return add_hex(byte);
}

CharacterReader::Result CharacterReader::add_hex(uint8_t byte) {
  const size_t digit = std::string_view("0123456789abcdefABCDEF").find(static_cast<char>(byte));
  if (digit == std::string_view::npos) return Result::kRefused;
  code_ = code_ << 4 | (digit < 16 ? digit : digit - 6);
  if (--left_ > 0) return Result::kPending;
  if (least_ != 0) return give(least_ + code_ - kLow);
  if (code_ < kHigh || code_ >= kPastLow) return give(code_);
  least_ = first_of_pair(code_);
  return pend(Part::kPairSlash);
}

std::array<CharacterReader::Span, 2> CharacterReader::candidates() const {
  if (part_ == Part::kEscape) return {{{0, kLast}}};
  if (part_ == Part::kPairSlash || part_ == Part::kPairU) return {{{least_, least_ + 0x3FF}}};
  const int open_bits = left_ * (part_ == Part::kUtf8 ? 6 : 4);
  const char32_t first = code_ << open_bits;
  const char32_t last = first + (1U << open_bits) - 1;
  if (part_ == Part::kHex && least_ != 0) {
    if (last < kLow || first >= kPastLow) return {};
    return {{{least_ + std::max(first, kLow) - kLow, least_ + std::min<char32_t>(last, kPastLow - 1) - kLow}}};
  }
  std::array<Span, 2> spans{};
  // A span that only starts before the surrogates may keep them: no schema can ask for one.
  if (first < kHigh || first >= kPastLow) spans[0] = {std::max(first, least_), std::min(last, kLast)};
  if (part_ == Part::kHex && last >= kHigh && first < kLow) {
    spans[1] = {first_of_pair(std::max(first, kHigh)), first_of_pair(std::min<char32_t>(last, kLow - 1)) + 0x3FF};
  }
  return spans;
}

uint64_t CharacterReader::key() const {
  if (part_ == Part::kBetween) return 0;
  return uint64_t{code_} << 40 | uint64_t{least_} << 16 | uint64_t{left_} << 8 | static_cast<uint8_t>(part_);
}

}  // namespace tf::core::grammar
