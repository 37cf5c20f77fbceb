#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tf::host {

// Passes text through until a stop string is complete, holding back whatever might be the start of one. The first
// to be complete wins, and the longest of those that end together, so the result does not depend on how the text is
// cut. Time is linear in the text. Copies share their tables, so the choices of a request cost no more than one.
class StopStrings {
 public:
  // None may be empty.
  explicit StopStrings(const std::vector<std::string>& stops);

  // The text that is now safe to show.
  std::string push(std::string_view text);
  // At the end of a text: what was held back for nothing. Another text may follow.
  std::string flush();
  // While it is not armed, a stop string that becomes complete is text like any other.
  void set_armed(bool is_armed) { is_armed_ = is_armed; }
  bool stopped() const { return !match_.empty(); }
  const std::string& match() const { return match_; }

 private:
  // Knuth-Morris-Pratt.
  struct Pattern {
    explicit Pattern(std::string stop);
    size_t advance(size_t length, char next) const;

    std::string text;
    std::vector<uint32_t> border;  // [i]: the longest proper prefix of text[0..i] that also ends it
  };

  std::shared_ptr<const std::vector<Pattern>> patterns_;
  std::vector<size_t> matched_;  // of each
  std::string held_;
  std::string match_;
  bool is_armed_ = true;
};

}  // namespace tf::host
