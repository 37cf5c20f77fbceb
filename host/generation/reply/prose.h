#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tf::host {

enum class Quoting : uint8_t {
  kNone,
  kIfClosed,  // an earlier line of the paragraph left backticks or quotes open
  kSure
};

// Follows a model's Markdown just enough to tell a mark that it talks about from one that it uses. Each question is
// about a tag that would come next.
class Prose {
 public:
  void push(std::string_view text);

  bool is_in_span() const;
  // In a fenced block, or between backticks or quotes.
  bool is_enclosed() const;
  // Also by an indented block or a block quote.
  Quoting quoting() const;
  // Enclosed, or a word of a sentence.
  bool would_mention() const;
  bool is_line_blank() const { return line_.is_blank; }

 private:
  // Of backticks or tildes.
  struct Run {
    char mark = 0;
    size_t size = 0;
    bool starts_line = false;
    bool follows_space = false;
  };
  struct Line {
    bool is_blank = true;
    bool has_words = false;  // more than white space and the markers of lists and block quotes
    bool is_block_quote = false;
    size_t indent = 0;  // none for a list's item
    Run opener;         // of a span, or of a fence if the line ends first
    bool has_prose_after_opener = false;
    char quote = 0;  // the kind that is open
  };

  char last() const { return static_cast<char>(recent_ & 0xFF); }
  Prose before_tag() const;
  void end_run(char next);
  void end_line();
  void push_to_margin(char byte);
  void push_to_quotes(char byte);

  uint32_t recent_ = '\n';  // the last bytes
  Run run_;                 // at the end of the text
  Run fence_;
  Line line_;
  bool is_left_open_ = false;
};

// Finds the mark that ends the reasoning: any but one between backticks. The parser and the guides each follow one.
class ReasoningEnd {
 public:
  // Whether this token of the reasoning ends it.
  bool push(std::string_view bytes, bool is_closing_mark);

 private:
  Prose prose_;
  bool follows_mark_ = false;  // a second always ends it, so a budget can force that
};

struct InlineReasoning {
  std::string_view reasoning;
  std::string_view answer;
};

// Splits a past reply that has its reasoning at the start. Nothing if it has none, or may only mention the marks: a
// template drops past reasoning, so a wrong guess would lose the answer.
std::optional<InlineReasoning> split_inline_reasoning(std::string_view reply, std::string_view open,
                                                      std::string_view close);

}  // namespace tf::host
