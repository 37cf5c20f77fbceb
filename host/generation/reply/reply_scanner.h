#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/text/tokenizer.h"
#include "host/generation/reply/prose.h"
#include "host/generation/tools/call_scanner.h"

namespace tf::host {

// The tokens around a model's reasoning.
struct ReasoningMarks {
  int32_t open = 0;
  int32_t close = 0;
};

// Finds where a reply's reasoning and calls begin and end. The parser and a strict tool's masks each follow one, so
// they agree. It keeps no text, and is cheap to copy.
// A reply reasons at most once, at its start: the prompt may end with the opening mark, or the reply begin with it.
// The closing mark ends the reasoning wherever it stands but between backticks, also in a call that was being drafted.
class ReplyScanner {
 public:
  struct Step {
    enum class Kind : uint8_t {
      kText,
      kBeginReasoning,
      kEndReasoning,
      kReasoningOpener,  // these two are marks in the answer
      kReasoningCloser,
      kCallOpener,
      kBareCall,  // a line starts as a call's body would
      kBody,
      kNoCall,  // what came since one of those was text
      kEndCall,
      kCallCloser
    };

    Kind kind;
    std::string_view bytes = {};  // may hold parts of characters
  };
  using Steps = std::vector<Step>;

  ReplyScanner(core::Tokenizer tokenizer, std::optional<ReasoningMarks> marks, std::span<const int32_t> prompt,
               std::optional<CallSyntax> calls);

  Steps push(int32_t token);
  Steps finish();

  bool is_reasoning() const { return part_ == Part::kReasoning; }
  // Null outside a call.
  const CallScanner* call() const { return call_ ? &*call_ : nullptr; }

 private:
  enum class Part : uint8_t { kUndecided, kReasoning, kAnswer };

  std::string_view bytes_of(int32_t token) const;
  void push_mark(int32_t token, Steps& steps);
  void push_text(std::string_view bytes, Steps& steps);
  void end_call(Steps& steps);

  core::Tokenizer tokenizer_;
  std::optional<ReasoningMarks> marks_;
  std::optional<CallSyntax> calls_;
  Part part_ = Part::kAnswer;
  ReasoningEnd reasoning_end_;
  bool is_line_start_ = true;
  std::optional<CallScanner> call_;
};

}  // namespace tf::host
