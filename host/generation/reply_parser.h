#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/text/tokenizer.h"
#include "host/generation/reply.h"
#include "host/generation/stop_strings.h"

namespace tf::host {

// The tokens around a model's reasoning.
struct ReasoningMarks {
  int32_t open = 0;
  int32_t close = 0;
};

// Turns a reply's tokens into reasoning and content, and finds its stop strings, which count in the content only.
// A reply reasons at most once, at its start: the prompt may end with the opening mark, or the reply begin with it.
// The marks and the newlines straight after them are dropped; anywhere else a mark is text.
class ReplyParser {
 public:
  // Without marks, everything is content.
  ReplyParser(const core::Tokenizer& tokenizer, std::optional<ReasoningMarks> marks, std::span<const int32_t> prompt,
              const std::vector<std::string>& stops);

  Delta push(int32_t token);
  // The text still held back when the reply ends.
  Delta flush();

  bool stopped() const { return stops_.stopped(); }
  uint32_t reasoning_tokens() const { return reasoning_tokens_; }

 private:
  enum class Part : uint8_t { kUndecided, kReasoning, kContent };

  bool has_text(int32_t token) const;
  bool leaves_reasoning_open(std::span<const int32_t> prompt) const;
  void add_text(std::string text, Delta& delta);
  void cross_mark(Part next, Delta& delta);

  core::Tokenizer tokenizer_;
  core::StreamDecoder decoder_;
  std::optional<ReasoningMarks> marks_;
  StopStrings stops_;
  Part part_ = Part::kContent;
  bool after_mark_ = false;
  uint32_t reasoning_tokens_ = 0;
};

}  // namespace tf::host
