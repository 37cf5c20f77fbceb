#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/generation/reply/prose.h"
#include "host/generation/tools/call_syntax.h"
#include "host/generation/tools/tags.h"

namespace tf::host {

// The stretch of a reply from its first call on. What follows a call may show that it was a draft, an example, or part
// of an argument, so the stretch is held, and judged as a whole.
class HeldCalls {
 public:
  struct Piece {
    size_t begin;  // in text()
    size_t end;
    std::optional<ToolCall> call = std::nullopt;  // otherwise it is text
  };

  explicit HeldCalls(std::optional<CallSyntax> syntax) : syntax_(std::move(syntax)) {}

  // As ReplyScanner's steps come. `opener` is empty if the call lacks it.
  void add_text(std::string_view bytes);
  void begin_call(std::string_view opener, Quoting quoting);
  void add_body(std::string_view bytes) { text_ += bytes; }
  // Gives the text that it was.
  std::string_view abandon_call();
  void end_call();
  void add_closer(std::string_view bytes);

  const std::string& text() const { return text_; }
  bool has_calls() const { return !candidates_.empty(); }
  // Whether more than white space and tags has followed the last call.
  bool has_words() const { return has_words_; }
  // What has followed it and its closing mark.
  std::string_view tail() const { return std::string_view(text_).substr(tail_); }
  // Whether the text ends with a call, and nothing so far suggests that it is quoted. Each call is parsed for
  // this once, and is not sure if asked again.
  bool ends_with_sure_call();

  // The calls and the text between them, less the marks and spare end tags of the calls. `is_cut`: the model would have
  // written more.
  std::vector<Piece> judge(bool is_cut);
  // Forgets the text and its calls.
  void clear();

 private:
  // What looks like a call.
  struct Candidate {
    size_t begin;
    size_t end;  // of its body
    bool has_opener;
    Quoting quoting;
    bool may_be_quoted;                           // by a call that was too damaged to be found
    std::optional<size_t> closer = std::nullopt;  // where the first closing mark after it is
  };

  std::string_view slice(size_t begin, size_t end) const { return std::string_view(text_).substr(begin, end - begin); }
  void read_text(std::string_view bytes);
  std::string_view body_of(const Candidate& candidate) const;
  std::string_view gap_after(size_t index) const;
  std::optional<ToolCall> parse(const Candidate& candidate) const;
  bool has_loose_end(size_t index) const;
  void extend_only_call();
  void close_last_call();
  size_t skip_spare_ends(size_t begin, size_t end) const;

  std::optional<CallSyntax> syntax_;
  std::string text_;
  std::vector<Candidate> candidates_;
  size_t tail_ = 0;
  size_t last_quote_ = 0;  // or backtick, outside the calls
  bool is_last_checked_ = false;
  bool is_in_tag_ = false;
  bool has_words_ = false;
  bool had_words_ = false;  // after any of the calls
  TagFinder text_tags_;     // of all the text outside calls
  bool had_calls_ = false;  // that were cleared
};

}  // namespace tf::host
