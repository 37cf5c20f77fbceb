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

StopStrings::StopStrings(const std::vector<std::string>& stops) : patterns_(stops.begin(), stops.end()) {}

std::string StopStrings::push(std::string_view text) {
  if (stopped()) return {};
  for (const char byte : text) {
    held_ += byte;
    size_t complete = 0;
    for (Pattern& pattern : patterns_) {
      pattern.matched = pattern.advance(pattern.matched, byte);
      if (pattern.matched == pattern.text.size()) complete = std::max(complete, pattern.matched);
    }
    if (complete > 0) {
      match_ = held_.substr(held_.size() - complete);
      held_.resize(held_.size() - complete);
      return flush();
    }
  }
  size_t doubtful = 0;
  for (const Pattern& pattern : patterns_) doubtful = std::max(doubtful, pattern.matched);
  std::string safe = held_.substr(0, held_.size() - doubtful);
  held_.erase(0, safe.size());
  return safe;
}

std::string StopStrings::flush() {
  for (Pattern& pattern : patterns_) pattern.matched = 0;
  return std::exchange(held_, {});
}

}  // namespace tf::host
