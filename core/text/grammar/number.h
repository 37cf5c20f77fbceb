#pragma once

#include <cstdint>
#include <string_view>

namespace tf::core::grammar {

// A decimal of up to 19 digits before the point and 18 after it, in units of the last.
__extension__ using Fixed = __int128;
inline constexpr Fixed kOne = 1'000'000'000'000'000'000;
inline constexpr Fixed kLargest = 10 * kOne * kOne - 1;

// From a decimal without an exponent. Whatever is too large becomes one more than kLargest.
Fixed round_down(std::string_view decimal);
Fixed round_up(std::string_view decimal);

struct NumberRange {
  Fixed least = -kLargest;
  Fixed most = kLargest;
  Fixed step = 1;           // every value is a multiple of it
  bool is_integer = false;  // written without a point

  // Such a number may have an exponent.
  bool is_free() const { return least == -kLargest && most == kLargest && step == 1; }
  bool has_value_in(Fixed first, Fixed last) const;
  // Keeps the multiples of this too.
  void add_step(Fixed other);
};

// A JSON number, as far as it has been read. Minus zero is none.
class NumberText {
 public:
  // False if no number goes on so; every later call then says so too.
  bool push(char byte);

  bool may_end_up_in(const NumberRange& range) const;
  bool is_in(const NumberRange& range) const;

 private:
  enum class Part : uint8_t { kNone, kSign, kWhole, kPoint, kFraction, kMark, kExponentSign, kExponent, kEnd, kBroken };

  Part part_after(char byte) const;
  // Of magnitudes.
  bool reaches(const NumberRange& range, Fixed first, Fixed last) const;

  Fixed magnitude_ = 0;
  Fixed unit_ = kOne;  // of the last digit
  Part part_ = Part::kNone;
  bool is_negative_ = false;
};

}  // namespace tf::core::grammar
