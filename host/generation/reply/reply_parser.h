#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/text/tokenizer.h"
#include "host/generation/reply/held_calls.h"
#include "host/generation/reply/prose.h"
#include "host/generation/reply/reply.h"
#include "host/generation/reply/reply_scanner.h"
#include "host/generation/reply/stop_strings.h"

namespace tf::host {

// Turns a reply's tokens into reasoning, content and tool calls, and finds its stop strings, which count in the
// content only.
// The reasoning's marks and the newlines straight after them are dropped. In the answer a mark is text, except for a
// stray closing one at its edge or alone on its line. Calls are given when the reply ends, without the white space
// around them; a malformed one is content. Those in the reasoning count only if the model ends its reply with them.
class ReplyParser {
 public:
  // Without marks and calls, everything is content.
  ReplyParser(const core::Tokenizer& tokenizer, std::optional<ReasoningMarks> marks, std::span<const int32_t> prompt,
              const std::vector<std::string>& stops, std::optional<CallSyntax> calls = std::nullopt);

  // Makes the reasoning the content of a reply that has no other, and no call. It is held back until that is known.
  void force_content() { forces_content_ = true; }

  // Each of `tokens`, which are sorted, ends the reply and is no part of its text. No stop string ends it before it has
  // `min_tokens`.
  void set_ends(std::vector<int32_t> tokens, uint32_t min_tokens);

  Delta push(int32_t token);
  // What is still held back when the reply ends, in order; at least one delta. `is_cut`: the model did not end it.
  std::vector<Delta> flush(bool is_cut);

  bool stopped() const { return !stop_string().empty() || has_its_call_; }
  bool has_ended() const { return stopped() || has_stop_token_; }
  // Empty unless one has ended the reply.
  const std::string& stop_string() const { return watch_ && !stops_.stopped() ? watch_->match() : stops_.match(); }
  uint32_t reasoning_tokens() const { return reasoning_tokens_; }

 private:
  // Where a token's bytes start in the held text.
  struct Origin {
    size_t begin;
    uint32_t token;
  };

  // A closing mark that starts the held text, until what follows shows whether to drop it.
  struct Stray {
    size_t size;
    bool starts_line;
  };

  void take(const ReplyScanner::Step& step, Delta& delta);
  void take_reasoning_closer(std::string_view mark, Delta& delta);
  void judge_stray(const ReplyScanner::Step& next, Delta& delta);
  void add_plain(std::string_view bytes);
  void watch_for_stops();
  void cross_mark(bool is_reasoning, Delta& delta);
  void keep_only_last_calls(std::vector<HeldCalls::Piece>& pieces, bool is_cut);
  std::vector<Origin>::const_iterator origin_of(size_t offset) const;
  void release(Delta& delta, size_t begin = 0);
  void give_text(size_t begin, size_t end, Delta& delta);
  void give_call(ToolCall call, Delta& delta);
  void end_character(Delta& delta);
  void add_text(std::string text, Delta& delta);
  void show(const std::string& text, Delta& delta);

  ReplyScanner scanner_;
  bool reads_calls_;
  bool only_one_;
  bool is_reasoning_;
  uint32_t tokens_ = 0;
  uint32_t reasoning_tokens_ = 0;

  // What has been read.
  Prose prose_;
  Prose prose_after_call_;
  std::optional<Stray> stray_;
  bool has_answer_ = false;     // more than white space
  bool has_open_mark_ = false;  // in the answer
  bool is_in_strict_call_ = false;
  bool has_its_call_ = false;
  HeldCalls held_;
  std::vector<Origin> origins_;
  std::optional<StopStrings> watch_;  // over the held text, to end the reply in time
  size_t watched_ = 0;                // of its tail

  // What is given.
  std::string unfinished_;  // the start of a character
  bool after_mark_ = false;
  StopStrings stops_;
  std::shared_ptr<const std::vector<int32_t>> stop_tokens_;  // may be null; a request's choices share it
  bool has_stop_token_ = false;
  uint32_t min_tokens_ = 0;
  bool after_call_ = false;
  std::string held_space_;  // dropped if it touches a call and no text follows
  bool forces_content_ = false;
  std::string held_reasoning_;
};

}  // namespace tf::host
