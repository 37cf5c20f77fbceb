#include "core/text/grammar/number.h"

#include <algorithm>
#include <utility>

namespace tf::core::grammar {
namespace {

Fixed rounded(std::string_view decimal, bool up) {
  if (decimal.starts_with('-')) return -rounded(decimal.substr(1), !up);
  const size_t point = std::min(decimal.find('.'), decimal.size());
  Fixed value = 0;
  for (const char digit : decimal.substr(0, point)) value = std::min(value * 10 + (digit - '0') * kOne, kLargest + 1);
  Fixed unit = kOne;
  for (const char digit : decimal.substr(std::min(point + 1, decimal.size()))) {
    unit /= 10;
    if (unit == 0 && digit != '0') return value + (up ? 1 : 0);
    value += (digit - '0') * unit;
  }
  return value;
}

}  // namespace

Fixed round_down(std::string_view decimal) { return rounded(decimal, false); }
Fixed round_up(std::string_view decimal) { return rounded(decimal, true); }

bool NumberRange::has_value_in(Fixed first, Fixed last) const {
  first = std::max(first, least);
  last = std::min(last, most);
  return first <= last && (step == 1 || last - (last % step + step) % step >= first);
}

void NumberRange::add_step(Fixed other) {
  Fixed divisor = step;
  for (Fixed rest = other; rest != 0;) divisor = std::exchange(rest, divisor % rest);
  const Fixed factor = other / divisor;
  step = factor > kLargest / step ? kLargest + 1 : step * factor;
}

// An exponent has two digits at most, which keeps every number finite as a double.
NumberText::Part NumberText::part_after(char byte) const {
  if (byte == '-' && part_ == Part::kNone) return Part::kSign;
  if ((byte == '-' || byte == '+') && part_ == Part::kMark) return Part::kExponentSign;
  if (byte == '.' && part_ == Part::kWhole) return Part::kPoint;
  if ((byte == 'e' || byte == 'E') && (part_ == Part::kWhole || part_ == Part::kFraction) && magnitude_ != 0) {
    return Part::kMark;
  }
  if (byte < '0' || byte > '9') return Part::kBroken;
  switch (part_) {
    case Part::kNone:
    case Part::kSign:
      return Part::kWhole;
    case Part::kWhole:
      return magnitude_ != 0 && magnitude_ <= kLargest / 10 ? Part::kWhole : Part::kBroken;
    case Part::kPoint:
    case Part::kFraction:
      return unit_ > 1 ? Part::kFraction : Part::kBroken;
    case Part::kMark:
    case Part::kExponentSign:
      return Part::kExponent;
    case Part::kExponent:
      return Part::kEnd;
    default:
      return Part::kBroken;
  }
}

bool NumberText::push(char byte) {
  part_ = part_after(byte);
  is_negative_ = is_negative_ || part_ == Part::kSign;
  if (part_ == Part::kWhole) magnitude_ = magnitude_ * 10 + (byte - '0') * kOne;
  if (part_ == Part::kFraction) magnitude_ += (byte - '0') * (unit_ /= 10);
  return part_ != Part::kBroken;
}

bool NumberText::reaches(const NumberRange& range, Fixed first, Fixed last) const {
  return is_negative_ ? range.has_value_in(-last, -std::max<Fixed>(first, 1)) : range.has_value_in(first, last);
}

bool NumberText::may_end_up_in(const NumberRange& range) const {
  if (part_ >= Part::kMark) return part_ != Part::kBroken && range.is_free();
  if (part_ == Part::kSign) return reaches(range, 0, kLargest);
  if (part_ != Part::kWhole && range.is_integer) return false;
  // Each further digit before the point makes the span ten times as far and as wide.
  for (Fixed first = magnitude_, width = unit_; first <= kLargest; first *= 10, width *= 10) {
    if (reaches(range, first, first + width - 1)) return true;
    if (part_ != Part::kWhole || first == 0) break;
  }
  return false;
}

bool NumberText::is_in(const NumberRange& range) const {
  if (part_ == Part::kExponent || part_ == Part::kEnd) return range.is_free();
  return (part_ == Part::kWhole || part_ == Part::kFraction) && reaches(range, magnitude_, magnitude_);
}

}  // namespace tf::core::grammar
