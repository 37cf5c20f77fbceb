#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace tf::host {

// Follows a model's Markdown just enough to tell a mark that it talks about from one that it uses.
class Prose {
 public:
  void push(std::string_view text);
  // In a fenced block, or between backticks.
  bool is_in_code() const;
  // Whether a tag that came next would be in code, in quotes, or a word of a sentence.
  bool would_mention() const;

 private:
  static constexpr size_t kFence = 3;

  void end_backticks();

  char last_ = '\n';
  bool is_line_start_ = true;  // but for white space and backticks
  size_t backticks_ = 0;       // at the end of the text
  size_t fence_ = 0;           // the length of the one that is open
  bool is_in_span_ = false;
  bool is_in_quotes_ = false;
};

struct InlineReasoning {
  std::string_view reasoning;
  std::string_view answer;
};

// Splits a past reply that has its reasoning at the start, with or without the opening mark. Nothing if it has none,
// or only mentions the marks.
std::optional<InlineReasoning> split_inline_reasoning(std::string_view reply, std::string_view open,
                                                      std::string_view close);

}  // namespace tf::host
