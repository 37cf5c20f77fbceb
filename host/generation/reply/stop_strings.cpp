#include "host/generation/reply/stop_strings.h"

#include <algorithm>
#include <utility>

namespace tf::host {

StopStrings::Pattern::Pattern(std::string stop) : text(std::move(stop)), border(text.size()) {
  for (size_t i = 1; i < text.size(); ++i) border[i] = advance(border[i - 1], text[i]);
}

size_t StopStrings::Pattern::advance(size_t length, char next) const {
  while (length > 0 && text[length] != next) length = border[length - 1];
  return text[length] == next ? length + 1 : 0;
}

StopStrings::StopStrings(const std::vector<std::string>& stops)
    : patterns_(std::make_shared<const std::vector<Pattern>>(stops.begin(), stops.end())), matched_(stops.size()) {}

std::string StopStrings::push(std::string_view text) {
  if (stopped()) return {};
  for (const char byte : text) {
    held_ += byte;
    size_t complete = 0;
    for (size_t i = 0; i < matched_.size(); ++i) {
      const Pattern& pattern = (*patterns_)[i];
      matched_[i] = pattern.advance(matched_[i], byte);
      if (matched_[i] == pattern.text.size() && !is_armed_) matched_[i] = pattern.border.back();
      if (matched_[i] == pattern.text.size()) complete = std::max(complete, matched_[i]);
    }
    if (complete > 0) {
      match_ = held_.substr(held_.size() - complete);
      held_.resize(held_.size() - complete);
      return flush();
    }
  }
  const size_t doubtful = matched_.empty() ? 0 : std::ranges::max(matched_);
  std::string safe = held_.substr(0, held_.size() - doubtful);
  held_.erase(0, safe.size());
  return safe;
}

std::string StopStrings::flush() {
  std::ranges::fill(matched_, 0);
  return std::exchange(held_, {});
}

}  // namespace tf::host
