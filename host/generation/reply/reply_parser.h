#pragma once

#include <boost/json/fwd.hpp>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/text/tokenizer.h"
#include "host/generation/reply/reply.h"
#include "host/generation/reply/stop_strings.h"
#include "host/generation/tools/call_dialect.h"

namespace tf::host {

class StrictTools;

// The tokens around a model's reasoning.
struct ReasoningMarks {
  int32_t open = 0;
  int32_t close = 0;
};

// What it takes to read one reply's tool calls.
struct CallSyntax {
  const CallDialect* dialect = nullptr;
  int32_t open = 0;
  int32_t close = 0;
  std::shared_ptr<const boost::json::array> tools;
  bool only_one = false;                                // the reply ends with its first call
  std::shared_ptr<const StrictTools> strict = nullptr;  // null if no tool is
};

// Turns a reply's tokens into reasoning, content and tool calls, and finds its stop strings, which count in the
// content only.
// A reply reasons at most once, at its start: the prompt may end with the opening mark, or the reply begin with it.
// The marks and the newlines straight after them are dropped; anywhere else a mark is text. A call also ends the
// reasoning. It is given only once it is whole, without the white space around it; a malformed one is content.
class ReplyParser {
 public:
  // Without marks and calls, everything is content.
  ReplyParser(const core::Tokenizer& tokenizer, std::optional<ReasoningMarks> marks, std::span<const int32_t> prompt,
              const std::vector<std::string>& stops, std::optional<CallSyntax> calls = std::nullopt);

  Delta push(int32_t token);
  // The text still held back when the reply ends.
  Delta flush();

  bool stopped() const { return stops_.stopped() || (has_called_ && calls_->only_one); }
  // Empty unless one has ended the reply.
  const std::string& stop_string() const { return stops_.match(); }
  uint32_t reasoning_tokens() const { return reasoning_tokens_; }

 private:
  enum class Part : uint8_t { kUndecided, kReasoning, kContent };

  // What has come since a call's opening mark.
  struct OpenCall {
    std::string body;
    uint32_t tokens = 1;
    bool has_lead = false;  // until then the mark may be only a mention, and the part goes on
  };

  bool has_text(int32_t token) const;
  bool leaves_reasoning_open(std::span<const int32_t> prompt) const;
  void push_outside_call(int32_t token, Delta& delta);
  // False if the call ended before this token.
  bool push_inside_call(int32_t token, Delta& delta);
  void end_call(std::string_view closing_text, Delta& delta);
  void add_text(std::string text, Delta& delta);
  void add_content(std::string text, Delta& delta);
  void show(const std::string& text, Delta& delta);
  void cross_mark(Part next, Delta& delta);

  core::Tokenizer tokenizer_;
  core::StreamDecoder decoder_;
  std::optional<ReasoningMarks> marks_;
  std::optional<CallSyntax> calls_;
  StopStrings stops_;
  Part part_ = Part::kContent;
  bool after_mark_ = false;
  bool owes_closing_mark_ = false;  // a call ended the reasoning
  std::optional<OpenCall> call_;
  bool has_called_ = false;
  bool after_call_ = false;
  std::string held_space_;  // dropped if it touches a call and no text follows
  uint32_t reasoning_tokens_ = 0;
};

}  // namespace tf::host
